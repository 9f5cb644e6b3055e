import { readFile } from "node:fs/promises";

import { connect } from "../../clients/node/scheduld.cjs";

const worker = connect();
let loaded = "";
/** @type {Map<string, number>} */
let prices = new Map();

/** Reports whether the file has changed. */
async function load() {
  const text = await readFile("prices.json", "utf8");
  if (text === loaded) return false;
  prices = new Map(Object.entries(JSON.parse(text)));
  loaded = text;
  return true;
}

await load();
worker.onTask(({ data: product }) => prices.get(product));
worker.onMessage(load);
if (worker.instance === 0) {
  worker.tick(500, async () => {
    if (!(await load())) return;
    const { acked } = await worker.broadcast("reload", { to: worker.process });
    console.log(`reloaded by ${acked.join(" and ")}`);
  });
}
await worker.run();
