// The page works without this script. It adds updates in place, live output, and buttons that stay on the view.

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
const toast = document.querySelector("#toast");
const output = document.querySelector("#output");

const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Patching

function selected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const beingRead = (node) => selected(node) || node.matches?.("details:is([open], :focus-within)");
const keyOf = (node) => node.id || node.nodeName;

// patch makes a node equal to a fresh one, except for what the reader is using.
function patch(node, fresh) {
  if (node === output || node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (!selected(node)) node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const unmatched = Map.groupBy(node.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  // Rows keep their order while the pointer aims at one of their buttons.
  if (node.matches("tbody:has(button:hover)")) return;
  for (const gone of [...unmatched.values()].flat()) {
    if (!beingRead(gone)) gone.remove();
  }
  arrange(node, children);
}

// arrange moves the other children around those that would lose the focus or a selection.
function arrange(parent, children) {
  let place = parent.firstChild;
  for (const child of children) {
    const stays = child === place || (child.parentNode === parent && (child.contains(document.activeElement) || selected(child)));
    if (stays) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

// Updates

let timer, latest;
let updated = new Date();

function reportTrouble(text) {
  const report = text && `${text} This is how things stood at ${updated.toLocaleTimeString()}.`;
  if (connection.textContent !== report) connection.textContent = report;
}

async function update() {
  clearTimeout(timer);
  if (document.hidden) return;
  const turn = (latest = Symbol());
  const began = performance.now();
  const answer = await request(location.href, { signal: AbortSignal.timeout(15_000) });
  if (turn !== latest) return;
  if (answer.ok) {
    patch(main, answer.page.querySelector("main"));
    document.title = answer.page.title;
    updated = new Date();
    followOutput();
  }
  reportTrouble(answer.ok ? "" : (answer.notice?.textContent ?? "The daemon does not answer."));
  // A daemon that is slow to answer is asked less often.
  timer = setTimeout(update, Math.min(1000 + 10 * (performance.now() - began), 10_000));
}

async function request(url, options) {
  try {
    const response = await fetch(url, options);
    if (response.status === 401) location.reload();
    const page = parse(await response.text());
    return { ok: response.ok && page.querySelector("#main") !== null, page, notice: page.querySelector("#notice") };
  } catch {
    return { ok: false };
  }
}

// Live output

const keptLines = 1000;
let stream;

function followOutput() {
  if (!output || stream || document.hidden) return;
  const after = output.lastElementChild?.dataset.stamp ?? "";
  stream = new EventSource(`output?${new URLSearchParams({ name: output.dataset.name, after })}`);
  stream.onerror = leaveOutput; // the next update follows it again, from the last line
  stream.onmessage = ({ data }) => {
    const atEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 8;
    output.append(...parse(data).body.children);
    const reading = !atEnd || selected(output);
    while (output.childElementCount > (reading ? 10 * keptLines : keptLines)) output.firstElementChild.remove();
    if (!reading) output.scrollTop = output.scrollHeight;
  };
}

function leaveOutput() {
  stream?.close();
  stream = null;
}

// Buttons

function say(text, className) {
  const notice = Object.assign(document.createElement("p"), { textContent: text, className });
  toast.replaceChildren(notice);
  return notice;
}

main.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  say(`${button.ariaLabel ?? "Working"}…`, "notice");
  const { ok, notice } = await request(button.formAction, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const shown = say(notice?.textContent ?? "No answer came, so that may or may not have been done.", notice?.className ?? "notice bad");
  if (ok) {
    if (button.formAction.endsWith("/pause")) form.reset();
    setTimeout(() => shown.remove(), 6000); // an error stays until it is dismissed
  }
  update();
});

toast.addEventListener("click", () => selected(toast) || toast.replaceChildren());
document.addEventListener("keydown", ({ key }) => key === "Escape" && toast.replaceChildren());
document.addEventListener("visibilitychange", () => (document.hidden ? leaveOutput() : update()));

if (output) output.scrollTop = output.scrollHeight;
followOutput();
timer = setTimeout(update, 1000);
