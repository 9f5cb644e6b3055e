declare const _exports: {
    connect: typeof connect;
    Worker: typeof Worker;
    WorkerError: typeof WorkerError;
};
export = _exports;
export type Message = {
    data: any;
    sender: string;
    slot?: string;
};
export type Tick = {
    timer: number;
    slot: string;
    missed: number;
};
export type Result = {
    rows: Record<string, any>[];
    affected: number;
    insert_id: number | string;
};
export type Envelope = {
    op: string;
    id?: number;
    from?: string;
    slot?: string;
    data?: any;
    generation?: number;
    timer?: number;
    missed?: number;
    error?: {
        code: string;
        message: string;
    };
    index?: number;
};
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
declare class WorkerError extends Error {
    code: string;
    /**
     * @param {string} code
     * @param {string} message
     */
    constructor(code: string, message: string);
}
/** Takes the channel. Call it once. */
declare function connect(): Worker;
/** One instance of a process. Get it from {@link connect}. */
declare class Worker {
    #private;
    /** @readonly */
    readonly process: string;
    /** @readonly */
    readonly instance: number;
    /**
     * @param {string} name
     * @param {number} instance
     */
    constructor(name: string, instance: number);
    /** @param {(task: Message) => unknown} handler returns the task's answer, or a promise of it */
    onTask(handler: (task: Message) => unknown): void;
    /**
     * Handles the tasks of a batch, one row after the other. An exception fails only that row.
     * @param {(row: Record<string, any>, task: Message) => unknown} handler may return a promise
     */
    onRow(handler: (row: Record<string, any>, task: Message) => unknown): void;
    /** @param {(message: Message) => unknown} handler gets messages and broadcasts */
    onMessage(handler: (message: Message) => unknown): void;
    /** @param {(generation: number) => unknown} handler gets the configuration's generation */
    onReload(handler: (generation: number) => unknown): void;
    /**
     * Says that the worker is ready, and runs its handlers until it is stopped.
     * @param {{concurrency?: number}} [options] how many tasks it takes at once
     * @returns {Promise<void>}
     */
    run({ concurrency }?: {
        concurrency?: number;
    }): Promise<void>;
    /**
     * Sends data to one instance, such as "images/0", with no answer.
     * @param {string} to
     * @param {unknown} [data]
     * @returns {Promise<void>} resolves when there is room for more
     */
    send(to: string, data?: unknown): Promise<void>;
    /**
     * Hands a task to a process or an instance, and gives its answer.
     * @param {string} to
     * @param {unknown} [data]
     * @param {{timeout?: number}} [options]
     * @returns {Promise<any>}
     */
    task(to: string, data?: unknown, { timeout }?: {
        timeout?: number;
    }): Promise<any>;
    /**
     * Sends data to every other worker, or to those of one process, and waits until they have handled it.
     * @param {unknown} [data]
     * @param {{to?: string, timeout?: number}} [options]
     * @returns {Promise<{acked: string[], missing: string[]}>}
     */
    broadcast(data?: unknown, { to, timeout }?: {
        to?: string;
        timeout?: number;
    }): Promise<{
        acked: string[];
        missing: string[];
    }>;
    /**
     * Runs one statement on a connection of that pool.
     * @param {string} pool
     * @param {string} sql
     * @param {unknown[]} [args]
     * @param {{timeout?: number}} [options]
     * @returns {Promise<Result>}
     */
    query(pool: string, sql: string, args?: unknown[], { timeout }?: {
        timeout?: number;
    }): Promise<Result>;
    /**
     * Runs statements as one transaction.
     * @param {string} pool
     * @param {{sql: string, args?: unknown[]}[]} statements
     * @param {{timeout?: number}} [options]
     * @returns {Promise<Result[]>}
     */
    transaction(pool: string, statements: {
        sql: string;
        args?: unknown[];
    }[], { timeout }?: {
        timeout?: number;
    }): Promise<Result[]>;
    /**
     * Runs a command such as ["GET", "key"], or a list of them on one connection.
     * @param {string} pool
     * @param {unknown[]} command
     * @param {{timeout?: number}} [options]
     * @returns {Promise<any>}
     */
    redis(pool: string, command: unknown[], { timeout }?: {
        timeout?: number;
    }): Promise<any>;
    /**
     * Calls handler at every multiple of that period, and returns the timer.
     * @param {number} every
     * @param {(tick: Tick) => unknown} handler
     */
    tick(every: number, handler: (tick: Tick) => unknown): number;
    /**
     * Calls handler once, and returns the timer.
     * @param {number} delay
     * @param {(tick: Tick) => unknown} handler
     */
    after(delay: number, handler: (tick: Tick) => unknown): number;
    /**
     * Stops a timer. It never fires again.
     * @param {number} timer
     */
    clear(timer: number): void;
}
