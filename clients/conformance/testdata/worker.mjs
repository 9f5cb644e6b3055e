// Performs the steps of the conformance suite.

import { spawnSync } from "node:child_process";
import { existsSync, openSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

import { connect, WorkerError } from "../../node/scheduld.cjs";

/** @typedef {import("../../node/scheduld.cjs").Message} Message */

if (process.argv.includes("many-files")) for (let i = 0; i < 1100; i++) openSync("/dev/null", "r");
const worker = connect();
/** @type {unknown[]} */
const notes = [];
let counted = 0;

/** @param {string} name */
async function awaitFile(name) {
  console.log("awaiting", name);
  while (!existsSync(name)) await setTimeout(2);
}

/** @param {{seconds?: number}} step */
function limit({ seconds }) {
  return { timeout: seconds && seconds * 1000 };
}

/** @type {Record<string, (step: any, message: Message) => any>} */
const actions = {
  echo: ({ value }) => value,
  who: (_, { sender, slot }) => [worker.process, worker.instance, sender, slot !== undefined],
  async steps({ steps }, message) {
    const results = [];
    for (const step of steps) results.push(await perform(step, message));
    return results;
  },
  note: ({ value }) => notes.push(value),
  remember: async ({ value }, message) => notes.push(await perform(value, message)),
  notes: () => notes,
  count: ({ count }) => (counted += count),
  print: ({ value }) => console.log(value),
  throw({ value }) {
    throw new Error(value);
  },
  refuse: ({ value }) => Promise.reject(new WorkerError("refused", value)),
  async catch({ value }, message) {
    try {
      await perform(value, message);
    } catch (error) {
      if (error instanceof WorkerError) return error.code;
    }
    return null;
  },
  unencodable: () => NaN,
  text: ({ count }) => "x".repeat(count),
  await: ({ value }) => awaitFile(value),
  sleep: ({ seconds }) => (existsSync("skip-sleeps") ? null : setTimeout(seconds * 1000)),
  block: ({ seconds }) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000),
  crash: () => process.kill(process.pid, "SIGKILL"),
  "throw-long": ({ count }) => Promise.reject(new Error("x".repeat(count))),
  spin() {
    for (;;);
  },
  shell: ({ value }) => spawnSync(value, { shell: true }).status === 0,
  send: ({ to, value }) => worker.send(to, value),
  async flood({ to, value, count }) {
    for (let i = 0; i < count; i++) await worker.send(to, value);
  },
  task: (step) => worker.task(step.to, step.value, limit(step)),
  broadcast: (step) => worker.broadcast(step.value, { to: step.to, ...limit(step) }),
  tick: ({ seconds, value, count }, message) =>
    worker.tick(seconds * 1000, async ({ timer, slot, missed }) => {
      notes.push({ slot, missed });
      try {
        await perform(value, message);
      } finally {
        if (--count === 0) {
          worker.clear(timer);
          console.log("cleared");
        }
      }
    }),
  after: ({ seconds = 0, value }, message) => worker.after(seconds * 1000, () => perform(value, message)),
  clear: ({ value }, message) => worker.clear(perform(value, message)),
  query: (step) => worker.query(step.to, step.sql, step.args, limit(step)),
  transaction: (step) => worker.transaction(step.to, step.steps, limit(step)),
  redis: (step) => worker.redis(step.to, step.args ?? step.steps.map((/** @type {any} */ s) => s.args), limit(step)),
  parallel: ({ steps }, message) => Promise.all(steps.map((/** @type {any} */ step) => perform(step, message))),
};

/**
 * @param {any} step
 * @param {Message} message
 */
function perform(step, message) {
  return actions[step.do](step, message);
}

if (!process.argv.includes("bare")) {
  worker.onTask((task) => perform(task.data, task));
  worker.onMessage((message) => perform(message.data, message));
  worker.onReload((generation) => notes.push(generation));
}
if (process.argv.includes("rows")) {
  worker.onRow((row, task) => {
    if (task.data.label) console.log("row of", task.data.table, "with", task.data.label);
    return perform(row, task);
  });
}
await worker.run({ concurrency: process.argv.includes("concurrent") ? 3 : 1 });
if (process.argv.includes("lingering")) await awaitFile("exit");
console.log("cleaned up");
