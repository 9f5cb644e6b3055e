/**
 * The worker's side of scheduld's channel.
 *
 *     const worker = connect();
 *     worker.onTask(({ data }) => data * 2);
 *     await worker.run();
 *
 * Durations are in milliseconds. Integers beyond ±2^53 are BigInts.
 */
"use strict";

const { fstatSync } = require("node:fs");
const { Socket } = require("node:net");
const { inspect } = require("node:util");

const CHANNEL_FD = 3;
const MAX_DATA = (16 << 20) - 1024;
const MAX_ERROR = 16 << 10;
const MAX_ROW_ERROR = 1 << 10;
/** The rows of a task share this much error text, so that its reply fits in a line. */
const MAX_ROW_ERRORS = 2 << 20;
const PROGRESS_INTERVAL = 10;
const MAX_CONCURRENCY = 1024;
const MAX_NESTING = 16;
const MAX_HELD = 256;
const CHUNK = 64 << 10;
const DONE = Promise.resolve();

/**
 * A task or a message. The slot is a job's scheduled time, in RFC 3339.
 * @typedef {{data: any, sender: string, slot?: string}} Message
 */
/**
 * One firing of a timer, which stands for `missed` earlier ones too.
 * @typedef {{timer: number, slot: string, missed: number}} Tick
 */
/**
 * What a statement did.
 * @typedef {{rows: Record<string, any>[], affected: number, insert_id: number | string}} Result
 */
/**
 * A line from the daemon. The client adds `index`, which numbers the one-way messages from 1.
 * @typedef {{
 *   op: string, id?: number, from?: string, slot?: string, data?: any, generation?: number,
 *   timer?: number, missed?: number, error?: {code: string, message: string}, index?: number,
 * }} Envelope
 */

/** The error of a call. Throw one in a handler to choose the task's error code. */
class WorkerError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.name = "WorkerError";
    this.code = code;
  }
}

/** Its code is about the call, so a handler that lets it escape does not answer with that. */
class CallError extends WorkerError {}

/** Takes the channel. Call it once. */
function connect() {
  const { SCHEDULD_PROCESS: name = "", SCHEDULD_INSTANCE: instance } = process.env;
  if (instance === undefined) {
    throw new WorkerError("no_channel", "not started by scheduld: run this program as a [process] with worker = true");
  }
  return new Worker(name, Number(instance));
}

/** One instance of a process. Get it from {@link connect}. */
class Worker {
  #channel = new Channel(
    (envelope) => this.#receive(envelope),
    () => this.#onEnd(),
  );
  #term = new TermPolicy(() => this.#channel.stopReading());
  /** @type {Map<string, (argument: any) => unknown>} */
  #handlers = new Map();
  /** @type {((row: Record<string, any>, task: Message) => unknown) | undefined} */
  #rowHandler;

  #lastId = 0;
  /** @type {Map<number, {resolve: (data: any) => void, reject: (error: Error) => void}>} */
  #calls = new Map();
  /** @type {Set<number>} */
  #callsToWorkers = new Set();
  /** @type {Map<number, {handler: (tick: Tick) => unknown, repeats: boolean, running?: boolean, due?: Tick}>} */
  #timers = new Map();

  /** @type {Map<string, Lane>} */
  #lanes = new Map();
  #held = 0;
  #running = 0;
  #runningTaskCount = 0;
  /** A handler is on the stack, and #running does not count it yet. */
  #isInvoking = false;
  #finish = () => {};

  #progress = new ProgressReporter(this.#channel, this.#lanes, () => this.#advanceLanes());
  /** @type {number | undefined} the id of the drain request that awaits its reply */
  #drainId;
  #isDraining = false;

  /**
   * @param {string} name
   * @param {number} instance
   */
  constructor(name, instance) {
    /** @readonly */
    this.process = name;
    /** @readonly */
    this.instance = instance;
  }

  /** @param {(task: Message) => unknown} handler returns the task's answer, or a promise of it */
  onTask(handler) {
    this.#handlers.set("task", checkHandler(handler));
  }

  /**
   * Handles the tasks of a batch, one row after the other. An exception fails only that row.
   * @param {(row: Record<string, any>, task: Message) => unknown} handler may return a promise
   */
  onRow(handler) {
    this.#rowHandler = checkHandler(handler);
  }

  /** @param {(message: Message) => unknown} handler gets messages and broadcasts */
  onMessage(handler) {
    this.#handlers.set("message", checkHandler(handler));
  }

  /** @param {(generation: number) => unknown} handler gets the configuration's generation */
  onReload(handler) {
    this.#handlers.set("reload", checkHandler(handler));
  }

  /**
   * Says that the worker is ready, and runs its handlers until it is stopped.
   * @param {{concurrency?: number}} [options] how many tasks it takes at once
   * @returns {Promise<void>}
   */
  async run({ concurrency = 1 } = {}) {
    if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > MAX_CONCURRENCY) {
      throw new WorkerError("bad_message", `the concurrency must be from 1 to ${MAX_CONCURRENCY}`);
    }
    this.#term.install();
    this.#channel.write(`{"op":"ready","concurrency":${concurrency},"progress":true}\n`);
    await new Promise((resolve) => {
      this.#finish = () => resolve(undefined);
      this.#review();
    });
    this.#progress.reportExact();
    await this.#channel.close();
  }

  /**
   * Sends data to one instance, such as "images/0", with no answer.
   * @param {string} to
   * @param {unknown} [data]
   * @returns {Promise<void>} resolves when there is room for more
   */
  send(to, data) {
    if (this.#channel.ended) throw closed();
    this.#channel.write(`{"op":"send","to":${encode(to)},"data":${encode(data)}}\n`);
    return this.#channel.room;
  }

  /**
   * Hands a task to a process or an instance, and gives its answer.
   * @param {string} to
   * @param {unknown} [data]
   * @param {{timeout?: number}} [options]
   * @returns {Promise<any>}
   */
  task(to, data, { timeout } = {}) {
    return this.#call("task", { to, timeout, data });
  }

  /**
   * Sends data to every other worker, or to those of one process, and waits until they have handled it.
   * @param {unknown} [data]
   * @param {{to?: string, timeout?: number}} [options]
   * @returns {Promise<{acked: string[], missing: string[]}>}
   */
  broadcast(data, { to, timeout } = {}) {
    return this.#call("broadcast", { to, timeout, data });
  }

  /**
   * Runs one statement on a connection of that pool.
   * @param {string} pool
   * @param {string} sql
   * @param {unknown[]} [args]
   * @param {{timeout?: number}} [options]
   * @returns {Promise<Result>}
   */
  query(pool, sql, args, { timeout } = {}) {
    return this.#call("query", { pool, timeout, sql, args });
  }

  /**
   * Runs statements as one transaction.
   * @param {string} pool
   * @param {{sql: string, args?: unknown[]}[]} statements
   * @param {{timeout?: number}} [options]
   * @returns {Promise<Result[]>}
   */
  transaction(pool, statements, { timeout } = {}) {
    return this.#call("query", { pool, timeout, statements });
  }

  /**
   * Runs a command such as ["GET", "key"], or a list of them on one connection.
   * @param {string} pool
   * @param {unknown[]} command
   * @param {{timeout?: number}} [options]
   * @returns {Promise<any>}
   */
  redis(pool, command, { timeout } = {}) {
    return this.#call("redis", { pool, timeout, [Array.isArray(command[0]) ? "commands" : "args"]: command });
  }

  /**
   * Calls handler at every multiple of that period, and returns the timer.
   * @param {number} every
   * @param {(tick: Tick) => unknown} handler
   */
  tick(every, handler) {
    checkHandler(handler);
    const timer = this.#request("tick", { every: duration(every, 1) });
    this.#timers.set(timer, { handler, repeats: true });
    return timer;
  }

  /**
   * Calls handler once, and returns the timer.
   * @param {number} delay
   * @param {(tick: Tick) => unknown} handler
   */
  after(delay, handler) {
    checkHandler(handler);
    const timer = this.#request("after", { delay: duration(delay) });
    this.#timers.set(timer, { handler, repeats: false });
    return timer;
  }

  /**
   * Stops a timer. It never fires again.
   * @param {number} timer
   */
  clear(timer) {
    if (this.#timers.delete(timer)) this.#channel.write(`{"op":"clear","timer":${timer}}\n`);
  }

  /**
   * @param {string} op
   * @param {Record<string, unknown>} fields
   */
  #request(op, fields) {
    const id = ++this.#lastId;
    let line = `{"op":"${op}","id":${id}`;
    for (const name in fields) {
      if (fields[name] !== undefined) line += `,"${name}":${encode(fields[name])}`;
    }
    if (this.#channel.ended) throw closed();
    this.#channel.write(`${line}}\n`);
    return id;
  }

  /**
   * @param {string} op
   * @param {Record<string, any>} fields
   * @returns {Promise<any>}
   */
  #call(op, fields) {
    return new Promise((resolve, reject) => {
      if (fields.timeout !== undefined) fields.timeout = duration(fields.timeout);
      const id = this.#request(op, fields);
      this.#calls.set(id, { resolve, reject });
      if (op === "task" || op === "broadcast") {
        this.#callsToWorkers.add(id);
        // Not at once: the handler that is calling has yet to be counted as waiting.
        if (this.#held > 0) DONE.then(() => this.#advanceLanes());
      }
      this.#review();
    });
  }

  /** @param {Envelope} envelope */
  #receive(envelope) {
    switch (envelope.op) {
      case "message":
        if (envelope.id === undefined) this.#progress.receivedCount++;
        break;
      case "reply":
        return this.#settle(envelope);
      case "timer":
        return this.#onTimer(envelope);
      case "progress":
        this.#progress.isEnabled = true;
        return this.#progress.reportExact();
      case "drain":
        this.#drainId = envelope.id;
        this.#isDraining = true;
        this.#progress.reportExact();
        return this.#review();
      case "halt":
        this.#progress.isHalted = true;
        return this.#review();
    }
    const sender = envelope.from ?? "";
    let lane = this.#lanes.get(sender);
    if (!lane) {
      const mayStart = envelope.id !== undefined || (!this.#progress.isHalted && this.#progress.takeCredit());
      if (mayStart) return this.#start(envelope, sender);
      lane = new Lane();
      this.#lanes.set(sender, lane);
    }
    if (envelope.id === undefined) envelope.index = this.#progress.receivedCount;
    lane.add(envelope);
    this.#held++;
    this.#advance(lane, sender);
  }

  /** @param {Envelope} reply */
  #settle({ id = 0, data = null, error }) {
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    this.#callsToWorkers.delete(id);
    if (!error) call?.resolve(data);
    else if (call) call.reject(new CallError(error.code, error.message));
    else if (this.#timers.delete(id)) console.error(`scheduld: a timer was refused: ${error.message}`);
  }

  /** @param {Envelope} envelope */
  async #onTimer({ timer: id = 0, slot = "", missed = 0 }) {
    const timer = this.#timers.get(id);
    if (!timer) return;
    timer.due = { timer: id, slot, missed: missed + (timer.due ? timer.due.missed + 1 : 0) };
    if (timer.running) return;
    timer.running = true;
    this.#running++;
    while (timer.due && this.#timers.has(id)) {
      const tick = timer.due;
      timer.due = undefined;
      if (!timer.repeats) this.#timers.delete(id);
      try {
        await timer.handler(tick);
      } catch (error) {
        log("timer", error);
      }
    }
    timer.running = false;
    this.#running--;
    this.#review();
  }

  #advanceLanes() {
    for (const [sender, lane] of this.#lanes) this.#advance(lane, sender);
  }

  /**
   * A sender's messages take turns, unless it and this worker may be waiting for each other.
   * @param {Lane} lane
   * @param {string} sender
   */
  #advance(lane, sender) {
    const mayOverlap = () => lane.awaited > 0 && lane.running <= Math.min(this.#callsToWorkers.size, MAX_NESTING - 1);
    while (lane.size > 0 && (lane.running === 0 || mayOverlap())) {
      if (this.#progress.isStopped || (this.#progress.isHalted && lane.awaited === 0)) break;
      if (lane.peek().id === undefined && !this.#progress.acquireStart(lane)) break;
      this.#held--;
      this.#start(lane.take(), sender);
    }
    if (lane.running === 0 && lane.size === 0) this.#lanes.delete(sender);
    this.#review();
  }

  /**
   * A handler that returns no promise costs none, and no lane.
   * @param {Envelope} envelope
   * @param {string} sender
   */
  #start(envelope, sender) {
    const isTask = envelope.op === "task";
    if (isTask) {
      this.#progress.reportBeforeTask();
      this.#term.beginTask();
    }
    /** @type {any} */
    let result;
    try {
      this.#isInvoking = true;
      result = this.#invoke(envelope, sender);
      if (typeof result?.then !== "function") return this.#succeed(envelope, result);
    } catch (error) {
      return this.#fail(envelope, error);
    } finally {
      this.#isInvoking = false;
    }
    const lane = isTask ? undefined : (this.#lanes.get(sender) ?? new Lane());
    if (lane) {
      lane.running++;
      this.#lanes.set(sender, lane);
    }
    this.#running++;
    if (isTask) this.#runningTaskCount++;
    Promise.resolve(result)
      .then((value) => this.#succeed(envelope, value))
      .catch((error) => this.#fail(envelope, error))
      .then(() => {
        this.#running--;
        if (isTask) this.#runningTaskCount--;
        if (!lane) return this.#review();
        lane.running--;
        this.#advance(lane, sender);
      });
  }

  /**
   * @param {Envelope} envelope
   * @param {string} sender
   */
  #invoke({ op, data = null, slot, generation, error }, sender) {
    const rowHandler = op === "task" && this.#rowHandler;
    /** @type {((argument: any) => unknown) | undefined} */
    const handler =
      rowHandler && typeof data?.table === "string" && Array.isArray(data.rows)
        ? (task) => handleRows(rowHandler, task)
        : this.#handlers.get(op);
    if (error) throw new WorkerError(error.code, error.message);
    if (op === "task" && !handler) throw new WorkerError("no_handler", `${this.process} has no handler for tasks`);
    if (op === "task" && this.#term.received) throw closed();
    return handler?.(op === "reload" ? generation : { data, sender, slot });
  }

  /**
   * @param {Envelope} envelope
   * @param {unknown} result
   */
  #succeed(envelope, result) {
    this.#reply(envelope, envelope.op === "task" ? `"data":${encode(result)}` : `"data":null`);
  }

  /**
   * @param {Envelope} envelope
   * @param {unknown} error
   */
  #fail(envelope, error) {
    if (envelope.op !== "task" || !(error instanceof WorkerError) || error instanceof CallError) log(envelope.op, error);
    this.#reply(envelope, `"error":${encodeError(error)}`);
  }

  /**
   * @param {Envelope} envelope
   * @param {string} outcome
   */
  #reply({ op, id }, outcome) {
    if (op === "task") this.#term.endTask();
    if (id === undefined) this.#progress.endMessage();
    else this.#channel.write(`{"op":"reply","id":${id},${outcome}}\n`);
  }

  #onEnd() {
    for (const call of this.#calls.values()) call.reject(closed());
    this.#calls.clear();
    this.#callsToWorkers.clear();
    // Outside a drain, the queued messages go to the successor, where their calls can succeed.
    if (this.#progress.isEnabled && !this.#isDraining) this.#progress.isStopped = true;
    this.#review();
  }

  /** Leaves a backlog with the daemon, which slows its senders, and notices when all is done. */
  #review() {
    const hasQueuedWork = this.#held > 0 && !this.#progress.isHalted && !this.#progress.isStopped;
    this.#channel.throttle(hasQueuedWork && this.#held > MAX_HELD && this.#calls.size === 0);
    if (hasQueuedWork || this.#isInvoking) return;
    // The daemon itself waits for tasks.
    if (this.#drainId !== undefined && this.#running === this.#runningTaskCount) {
      this.#progress.reportExact();
      this.#channel.write(`{"op":"reply","id":${this.#drainId}}\n`);
      this.#drainId = undefined;
    }
    if (this.#channel.ended && this.#running === 0) this.#finish();
  }
}

/**
 * Rejects a generator, whose call would not run its body.
 * @template {Function} T
 * @param {T} handler
 * @returns {T}
 */
function checkHandler(handler) {
  if (handler?.constructor.name.endsWith("GeneratorFunction")) {
    throw new TypeError("a handler must not be a generator: use a plain or an async function");
  }
  return handler;
}

/**
 * @param {(row: Record<string, any>, task: Message) => unknown} handler
 * @param {Message} task
 */
async function handleRows(handler, task) {
  const rows = [...task.data.rows]; // the handler may change the task
  const maxErrorSize = Math.min(MAX_ROW_ERROR, Math.floor(MAX_ROW_ERRORS / rows.length));
  const failed = [];
  for (const [index, row] of rows.entries()) {
    try {
      await handler(row, task);
    } catch (error) {
      failed.push({ index, error: JSON.parse(encodeError(error, maxErrorSize)).message });
    }
  }
  return { failed };
}

/** Reports which one-way messages have started, about once each PROGRESS_INTERVAL while there are any. */
class ProgressReporter {
  /** The daemon accepts reports. */
  isEnabled = false;
  /** A message may start only if a task or broadcast of its sender is queued behind it. */
  isHalted = false;
  /** No queued handler may start. */
  isStopped = false;
  receivedCount = 0;
  #runningCount = 0;
  /** The number of messages that may start before the next report. */
  #credit = 0;
  #windowSize = 0;
  #windowStartedAt = 0;
  #taskReportedAt = -Infinity;
  #isPaused = false;
  /** @type {Lane | undefined} whose first message was reported as started, and waits until that report is written */
  #announcedLane;
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer;
  #channel;
  #lanes;
  #onResume;

  /**
   * @param {Channel} channel
   * @param {Map<string, Lane>} lanes
   * @param {() => void} onResume runs when messages may start again
   */
  constructor(channel, lanes, onResume) {
    this.#channel = channel;
    this.#lanes = lanes;
    this.#onResume = onResume;
  }

  /** Counts a message as started, if that needs no report. */
  takeCredit() {
    if (this.isEnabled) {
      if (this.#credit === 0 || this.#isPaused || this.isStopped) return false;
      this.#credit--;
    }
    this.#runningCount++;
    return true;
  }

  /**
   * Returns whether the first message of lane may start now, and reports it if necessary.
   * @param {Lane} lane
   */
  acquireStart(lane) {
    if (this.#isPaused) return false;
    if (this.#announcedLane !== lane) {
      if (this.takeCredit()) return true;
      this.#withdrawAnnouncement();
      const now = performance.now();
      const sustainableSize = (this.#windowSize * PROGRESS_INTERVAL) / Math.max(now - this.#windowStartedAt, 1e-6);
      this.#windowSize = Math.max(1, Math.floor(Math.min(sustainableSize, 2 * this.#windowSize)));
      this.#windowStartedAt = now;
      this.#credit = this.#windowSize - 1;
      this.#runningCount++;
      this.#announcedLane = lane;
      this.#writeReport();
      this.#armIdleTimer();
      if (this.#channel.isWritable && this.#channel.room !== DONE) {
        this.#pauseUntil(this.#channel.room);
        return false;
      }
    }
    this.#announcedLane = undefined;
    this.isStopped ||= !this.#channel.isWritable;
    return !this.isStopped;
  }

  endMessage() {
    this.#runningCount--;
    if (!this.isEnabled) return;
    if (!this.#idleTimer) this.#armIdleTimer();
    // Slow synchronous handlers would keep the event loop from reading a halt.
    if (this.#windowSize === 1 && !this.#isPaused && performance.now() - this.#windowStartedAt > PROGRESS_INTERVAL) {
      this.#pauseUntil(new Promise((resolve) => setImmediate(() => setImmediate(resolve))));
    }
  }

  /** A task may block the event loop until the worker is killed. */
  reportBeforeTask() {
    if (!this.#idleTimer || performance.now() - this.#taskReportedAt < PROGRESS_INTERVAL) return;
    this.#taskReportedAt = performance.now();
    this.reportExact();
  }

  /** Gives up the remaining credit. */
  reportExact() {
    if (!this.isEnabled) return;
    if (this.isHalted || this.isStopped) this.#withdrawAnnouncement();
    clearTimeout(this.#idleTimer);
    this.#idleTimer = undefined;
    this.#windowSize = 0;
    this.#credit = 0;
    this.#writeReport();
  }

  #withdrawAnnouncement() {
    if (this.#announcedLane) this.#runningCount--;
    this.#announcedLane = undefined;
  }

  #armIdleTimer() {
    this.#idleTimer = this.#idleTimer?.refresh() ?? setTimeout(() => this.reportExact(), 2 * PROGRESS_INTERVAL).unref();
  }

  /** @param {Promise<unknown>} event */
  async #pauseUntil(event) {
    this.#isPaused = true;
    await event;
    this.#isPaused = false;
    this.#onResume();
  }

  #writeReport() {
    const waiting = this.#lanes
      .values()
      .map((lane) => lane.getMessageIndex(lane === this.#announcedLane ? 1 : 0))
      .filter((index) => index !== undefined)
      .toArray();
    const counts = { received: this.receivedCount, running: this.#runningCount, credit: this.#credit };
    this.#channel.write(`${JSON.stringify({ op: "progress", ...counts, waiting })}\n`);
    this.#channel.flush();
  }
}

/** What one sender sent that waits for its earlier messages to be handled. */
class Lane {
  running = 0;
  awaited = 0;
  /** @type {Envelope[]} */
  #incoming = [];
  /** @type {Envelope[]} oldest last, since shift is slow on a long array */
  #outgoing = [];

  get size() {
    return this.#incoming.length + this.#outgoing.length;
  }

  /** @param {Envelope} envelope */
  add(envelope) {
    this.#incoming.push(envelope);
    if (envelope.id !== undefined) this.awaited++;
  }

  /**
   * Returns the index of the first one-way message after skipCount envelopes.
   * @param {number} skipCount
   */
  getMessageIndex(skipCount) {
    for (let i = skipCount; i < this.size; i++) {
      const { index } = this.#outgoing[this.#outgoing.length - 1 - i] ?? this.#incoming[i - this.#outgoing.length];
      if (index !== undefined) return index;
    }
    return undefined;
  }

  peek() {
    return this.#outgoing.at(-1) ?? this.#incoming[0];
  }

  take() {
    if (this.#outgoing.length === 0) this.#outgoing = this.#incoming.splice(0).reverse();
    const envelope = /** @type {Envelope} */ (this.#outgoing.pop());
    if (envelope.id !== undefined) this.awaited--;
    return envelope;
  }
}

/**
 * TERM kills a worker that is in a task, and lets any other finish.
 *
 * The daemon waits for tasks before it sends TERM, so one that still runs has
 * been given up. It may block the event loop, where no listener would get to run.
 */
class TermPolicy {
  received = false;
  #tasks = 0;
  #onTerm;

  /** @param {() => void} stop */
  constructor(stop) {
    this.#onTerm = () => {
      this.received = true;
      stop();
    };
  }

  install() {
    process.on("SIGTERM", this.#onTerm);
  }

  beginTask() {
    if (this.#tasks++ === 0) process.off("SIGTERM", this.#onTerm);
  }

  endTask() {
    if (--this.#tasks === 0) this.install();
  }
}

/** Lines over the inherited socket. */
class Channel {
  ended = false;
  /** Resolves when the socket has room. */
  room = DONE;
  #socket;
  #receive;
  #onEnd;
  #buffer = Buffer.allocUnsafe(CHUNK);
  /** @type {Buffer[]} */
  #partial = [];
  #unwritten = "";
  #writes = 0;
  #makeRoom = () => {};
  #throttled = false;
  #stopping = false;

  /**
   * @param {(envelope: Envelope) => void} receive
   * @param {() => void} onEnd
   */
  constructor(receive, onEnd) {
    if (!isSocket(CHANNEL_FD)) {
      const advice = "set worker = true, and let any wrapper pass it on";
      throw new WorkerError("no_channel", `descriptor 3 is not scheduld's channel: ${advice}`);
    }
    this.#receive = receive;
    this.#onEnd = onEnd;
    const onread = { buffer: this.#buffer, callback: (/** @type {number} */ size) => this.#onRead(size) };
    const options = { fd: CHANNEL_FD, allowHalfOpen: true, onread };
    this.#socket = new Socket(options);
    for (const event of ["end", "error"]) this.#socket.on(event, () => this.#end());
    process.on("exit", this.flush);
  }

  get isWritable() {
    return this.#socket.writable;
  }

  /**
   * Lines go out together, once the running code yields.
   * @param {string} line
   */
  write(line) {
    if (!this.#socket.writable) return;
    if (this.#unwritten === "") process.nextTick(this.flush);
    this.#unwritten += line;
    if (this.#unwritten.length >= CHUNK) this.flush();
  }

  /** @param {boolean} throttled */
  throttle(throttled) {
    this.#throttled = throttled;
    // Whoever should make room for a write may be waiting for this worker to read.
    const pause = throttled && this.room === DONE && !this.#stopping;
    if (pause === this.#socket.isPaused()) return;
    if (pause) this.#socket.pause();
    else this.#socket.resume();
  }

  /** Ends the input after what has already arrived, which one turn of the event loop reads. */
  stopReading() {
    this.#stopping = true;
    this.throttle(false);
    setImmediate(() => setImmediate(() => this.#end()));
  }

  async close() {
    this.flush();
    await this.room;
    this.#socket.destroy();
  }

  flush = () => {
    if (this.#unwritten === "") return;
    this.#writes++;
    this.#socket.write(this.#unwritten, this.#onWritten);
    this.#unwritten = "";
    if (this.#socket.writableLength > 0 && this.room === DONE) {
      this.room = new Promise((resolve) => (this.#makeRoom = resolve));
      this.throttle(this.#throttled);
    }
  };

  #onWritten = () => {
    if (--this.#writes > 0) return;
    this.room = DONE;
    this.#makeRoom();
  };

  /** @param {number} size */
  #onRead(size) {
    if (this.ended) return false;
    const end = this.#buffer.lastIndexOf(10, size - 1);
    let lines = "";
    if (end >= 0) {
      const last = this.#buffer.subarray(0, end);
      lines = (this.#partial.length > 0 ? Buffer.concat([...this.#partial.splice(0), last]) : last).toString();
    }
    if (end + 1 < size) this.#partial.push(Buffer.from(this.#buffer.subarray(end + 1, size)));
    if (lines !== "") for (const line of lines.split("\n")) this.#receive(decode(line));
    return true;
  }

  #end() {
    this.ended = true;
    this.#onEnd();
  }
}

/** JSON.parse and JSON.stringify round or refuse some numbers, which pass them as strings with this mark. */
const NUMBER_MARK = `number-${Math.random().toString(36).slice(2)}:`;
const MARKED_NUMBER = new RegExp(`"${NUMBER_MARK}([^"]+)"`, "g");

/**
 * @param {string} line
 * @returns {Envelope}
 */
function decode(line) {
  if (!/[:,[\s-]\d{16}/.test(line)) return JSON.parse(line);
  let inString = false;
  const marked = line.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    const isBig = !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isBig ? `"${NUMBER_MARK}${token}"` : token;
  });
  try {
    return JSON.parse(marked, (_, value) =>
      typeof value === "string" && value.startsWith(NUMBER_MARK) ? BigInt(value.slice(NUMBER_MARK.length)) : value,
    );
  } catch (error) {
    return { ...JSON.parse(line), error: { code: "bad_message", message: `cannot decode the data: ${error}` } };
  }
}

/** @param {unknown} value */
function encode(value = null) {
  let json;
  try {
    json = isPlain(value) ? JSON.stringify(value) : JSON.stringify(value, markNumber)?.replace(MARKED_NUMBER, "$1");
    if (json === undefined) throw new TypeError(`a ${typeof value} has no JSON`);
  } catch (error) {
    throw new WorkerError("bad_message", `cannot encode the data: ${error}`);
  }
  const size = json.length * 3 > MAX_DATA ? Buffer.byteLength(json) : 0;
  if (size > MAX_DATA) throw new WorkerError("too_large", `${size} bytes of data do not fit in a line of 16 MiB`);
  return json;
}

/**
 * Reports whether JSON.stringify surely keeps every number in value. It is much faster without a replacer.
 * @param {any} value
 * @returns {boolean}
 */
function isPlain(value, depth = 0) {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER && !Object.is(value, -0);
  if (typeof value !== "object" || value === null) return typeof value !== "bigint";
  if (value.toJSON || depth > 32) return false;
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    if (!isPlain(item, depth + 1)) return false;
  }
  return true;
}

/**
 * @param {string} _
 * @param {unknown} value
 */
function markNumber(_, value) {
  if (typeof value === "bigint") return NUMBER_MARK + value;
  if (typeof value !== "number" || isPlain(value)) return value;
  if (!Number.isFinite(value)) throw new TypeError(`${value} has no JSON`);
  return NUMBER_MARK + (value === 0 ? "-0.0" : value.toExponential());
}

/** @param {unknown} error */
function encodeError(error, maxSize = MAX_ERROR) {
  const text = error instanceof Error ? `${error.name}: ${error.message}` : inspect(error);
  const { code, message } = error instanceof WorkerError ? error : { code: "failed", message: text };
  return JSON.stringify({
    code: error instanceof CallError ? "failed" : String(code),
    message: message.slice(0, maxSize).toWellFormed(),
  });
}

/** @param {number} milliseconds */
function duration(milliseconds, least = 0) {
  if (!Number.isFinite(milliseconds) || milliseconds < least) {
    throw new WorkerError("bad_message", `the duration must be ${least} milliseconds or more`);
  }
  return `${milliseconds.toFixed(3)}ms`;
}

/** @param {number} fd */
function isSocket(fd) {
  try {
    return fstatSync(fd).isSocket();
  } catch {
    return false;
  }
}

function closed() {
  return new WorkerError("closed", "the channel is closed: the worker is being stopped");
}

/**
 * @param {string} kind
 * @param {unknown} error
 */
function log(kind, error) {
  console.error(`scheduld: the ${kind} handler failed:`, error);
}

module.exports = { connect, Worker, WorkerError };
