"use strict";

const { writeFileSync } = require("node:fs");
const { isDeepStrictEqual } = require("node:util");
const { connect } = require("../../../clients/node/scheduld.cjs");
const { stamp } = require("./stamp.cjs");

const QUERY = "SELECT * FROM events WHERE id <= ?";

const [role, n, report] = [process.argv[2], Number(process.argv[3]), process.argv[4]];
const payload = JSON.parse(process.argv[5] ?? "null");
const worker = connect();
const seconds = [];

async function timed(work) {
  const start = performance.now();
  const reply = await work();
  seconds.push((performance.now() - start) / 1000);
  return reply;
}

async function sum(each) {
  let total = 0;
  for (let i = 0; i < n; i++) total += await each();
  return total;
}

async function sendAll() {
  for (let i = 0; i < n; i++) await worker.send("sink/0", payload);
  return worker.task("sink/0", "count");
}

const task = () => worker.task("sink/0", payload);

const drivers = {
  messages: () => timed(sendAll),
  tasks: () => sum(async () => Number(isDeepStrictEqual(await timed(task), payload))),
  broadcasts: () => sum(async () => (await timed(() => worker.broadcast(payload, { to: "sink" }))).acked.length),
  query: () => sum(async () => (await timed(() => worker.query("source", QUERY, [payload]))).rows.length),
  redis: () => sum(async () => (await timed(() => worker.redis("cache", ["LRANGE", "list", 0, payload - 1]))).length),
};

async function drive() {
  await task();
  const count = await drivers[role]();
  writeFileSync(report, `${JSON.stringify({ seconds, count })}\n`);
}

const stampNow = ({ slot }) => stamp(performance.timeOrigin + performance.now(), slot);

function stampAfter() {
  worker.after(n, (tick) => {
    stampNow(tick);
    stampAfter();
  });
}

if (role === "sink") {
  let count = 0;
  worker.onMessage(() => void count++);
  worker.onTask(({ data }) => (data === "count" ? count : data));
} else if (role === "stamp") {
  worker.onTask(stampNow);
} else if (role === "tick") {
  worker.tick(n, stampNow);
} else if (role === "after") {
  stampAfter();
} else {
  worker.after(1, drive);
}
worker.run();
