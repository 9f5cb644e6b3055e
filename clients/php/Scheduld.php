<?php

/**
 * The worker's side of scheduld's channel.
 *
 *     $worker = Scheduld\Worker::connect();
 *     $worker->onTask(fn (Scheduld\Message $task) => $task->data * 2);
 *     $worker->run();
 *
 * JSON objects arrive as stdClass, and lists as arrays. Durations are in seconds.
 */

declare(strict_types=1);

namespace Scheduld;

use Closure;
use JsonException;
use JsonSerializable;
use RuntimeException;
use SplQueue;
use stdClass;
use Stringable;
use Throwable;

/** The error of a call. Throw one in a handler to choose the task's error code. */
class WorkerError extends RuntimeException
{
    public function __construct(public readonly string $errorCode, string $message)
    {
        parent::__construct($message);
    }

    /** @internal */
    public static function closed(): self
    {
        return new self('closed', 'the channel is closed: the worker is being stopped');
    }
}

/**
 * Its code is about the call, so a handler that lets it escape does not answer with that.
 *
 * @internal
 */
final class CallError extends WorkerError
{
}

/** A task or a message. The slot is a job's scheduled time, in RFC 3339. */
final class Message
{
    public function __construct(
        public readonly mixed $data,
        public readonly string $sender,
        public readonly ?string $slot = null,
    ) {
    }
}

/** One firing of a timer, which stands for $missed earlier ones too. */
final class Tick
{
    public function __construct(public readonly int $timer, public readonly string $slot, public readonly int $missed)
    {
    }
}

/** An integer beyond 64 bits. It is a number again when it is sent. */
final class BigInt implements JsonSerializable, Stringable
{
    public function __construct(public readonly string $digits)
    {
        if (!preg_match('/^-?(0|[1-9]\d*)$/D', $digits)) {
            throw new WorkerError('bad_message', "$digits is not an integer");
        }
    }

    public function __toString(): string
    {
        return $this->digits;
    }

    public function jsonSerialize(): string
    {
        return Json::markAsNumber($this->digits);
    }
}

/**
 * A call in flight.
 *
 * @template T
 */
final class Pending
{
    /** @internal */
    public ?stdClass $reply = null;

    /** @internal */
    public function __construct(private readonly Closure $advance)
    {
    }

    /**
     * Returns the call's result, or throws its error. Other handlers run meanwhile only if the call is a task.
     *
     * @return T
     */
    public function wait(): mixed
    {
        while ($this->reply === null) {
            if (!($this->advance)()) {
                throw WorkerError::closed();
            }
        }
        if (isset($this->reply->error)) {
            throw new CallError($this->reply->error->code, $this->reply->error->message);
        }
        return $this->reply->data ?? null;
    }
}

/**
 * One instance of a process.
 *
 * @phpstan-type Result object{rows: list<stdClass>, affected: int, insert_id: int|string}
 * @phpstan-type Statement array{0: string, 1?: list<mixed>}
 */
final class Worker
{
    private const MAX_NESTING = 16;
    private const MAX_ROW_ERROR = 1 << 10;
    /** The rows of a task share this many bytes of error text, so that its reply fits in a line. */
    private const MAX_ROW_ERRORS = 2 << 20;

    private readonly Channel $channel;
    private readonly TermPolicy $term;
    private readonly ProgressWindow $progress;
    private readonly Closure $advance;
    private readonly Closure $readOnly;
    /** @var array<string, callable> */
    private array $handlers = [];
    private bool $batching = false;

    private int $lastId = 0;
    /** @var array<int, Pending<mixed>> */
    private array $calls = [];
    /** @var array<int, true> */
    private array $callsToWorkers = [];
    /** @var array<int, array{callable(Tick): mixed, bool}> each timer's handler, and whether it repeats */
    private array $timers = [];
    /** @var array<int, Tick> */
    private array $due = [];

    /** @var SplQueue<stdClass> */
    private readonly SplQueue $inbox;
    /** @var array<array-key, Lane> */
    private array $held = [];
    private int $nesting = 0;
    /** @var list<string> whose messages are being handled */
    private array $busySenders = [];
    private bool $isInTimer = false;

    /** The number of one-way messages taken from the inbox. */
    private int $receivedCount = 0;
    /** The id of the drain request that awaits its reply. */
    private ?int $drainId = null;
    private bool $isDraining = false;
    /** A message may start only if a task or broadcast of its sender is queued behind it. */
    private bool $isHalted = false;
    /** No queued handler may start. */
    private bool $isStopped = false;

    private function __construct(public readonly string $process, public readonly int $instance)
    {
        $this->inbox = new SplQueue();
        $this->channel = new Channel($this->receive(...));
        $this->term = new TermPolicy($this->channel);
        $this->progress = new ProgressWindow();
        $this->advance = fn (): bool => $this->step() || $this->read();
        $this->readOnly = $this->read(...);
    }

    /** Takes the channel. Call it once. */
    public static function connect(): self
    {
        $instance = getenv('SCHEDULD_INSTANCE');
        if ($instance === false) {
            throw new WorkerError(
                'no_channel',
                'not started by scheduld: run this program as a [process] with worker = true',
            );
        }
        return new self((string) getenv('SCHEDULD_PROCESS'), (int) $instance);
    }

    /** @param callable(Message): mixed $handler returns the task's answer */
    public function onTask(callable $handler): void
    {
        $this->handlers['task'] = self::checkHandler($handler);
    }

    /**
     * Handles the tasks of a batch, one row after the other. An exception fails only that row.
     *
     * @param callable(stdClass, Message): mixed $handler gets the row and its task
     */
    public function onRow(callable $handler): void
    {
        $this->handlers['row'] = self::checkHandler($handler);
    }

    /** @param callable(Message): mixed $handler gets messages and broadcasts */
    public function onMessage(callable $handler): void
    {
        $this->handlers['message'] = self::checkHandler($handler);
    }

    /** @param callable(int): mixed $handler gets the configuration's generation */
    public function onReload(callable $handler): void
    {
        $this->handlers['reload'] = self::checkHandler($handler);
    }

    /** Says that the worker is ready, and runs its handlers until it is stopped. */
    public function run(): void
    {
        $this->term->install();
        $this->channel->write("{\"op\":\"ready\",\"progress\":true}\n");
        do {
            $fired = $this->due && $this->fire();
        } while ($this->step() || $fired || $this->waitForWork());
        $this->reportProgress();
    }

    /** Sends data to one instance, such as "images/0", with no answer. */
    public function send(string $to, mixed $data = null): void
    {
        $line = '{"op":"send","to":' . Json::encode($to) . ',"data":' . Json::encode($data) . "}\n";
        if (!$this->channel->write($line, $this->batching)) {
            throw WorkerError::closed();
        }
    }

    /** Gathers the sends of $work into few writes. */
    public function batch(callable $work): void
    {
        [$outer, $this->batching] = [$this->batching, true];
        try {
            $work();
        } finally {
            $this->batching = $outer;
            $written = $this->channel->write('');
        }
        if (!$written) {
            throw WorkerError::closed();
        }
    }

    /** Hands a task to a process or an instance, and returns its answer. */
    public function task(string $to, mixed $data = null, ?float $timeout = null): mixed
    {
        return $this->startTask($to, $data, $timeout)->wait();
    }

    /**
     * Sends data to every other worker, or to those of one process, and waits until they have handled it.
     *
     * @return object{acked: list<string>, missing: list<string>}
     */
    public function broadcast(mixed $data = null, ?string $to = null, ?float $timeout = null): object
    {
        return $this->call('broadcast', $timeout, ['to' => $to, 'data' => $data])->wait();
    }

    /**
     * Runs one statement on a connection of that pool.
     *
     * @param list<mixed> $args
     * @return Result
     */
    public function query(string $pool, string $sql, array $args = [], ?float $timeout = null): object
    {
        return $this->startQuery($pool, $sql, $args, $timeout)->wait();
    }

    /**
     * Runs [$sql, $args] pairs as one transaction.
     *
     * @param list<Statement> $statements
     * @return list<Result>
     */
    public function transaction(string $pool, array $statements, ?float $timeout = null): array
    {
        return $this->startTransaction($pool, $statements, $timeout)->wait();
    }

    /**
     * Runs a command such as ['GET', 'key'], or a list of them on one connection.
     *
     * @param list<mixed> $command
     */
    public function redis(string $pool, array $command, ?float $timeout = null): mixed
    {
        return $this->startRedis($pool, $command, $timeout)->wait();
    }

    /** @return Pending<mixed> */
    public function startTask(string $to, mixed $data = null, ?float $timeout = null): Pending
    {
        return $this->call('task', $timeout, ['to' => $to, 'data' => $data]);
    }

    /**
     * @param list<mixed> $args
     * @return Pending<Result>
     */
    public function startQuery(string $pool, string $sql, array $args = [], ?float $timeout = null): Pending
    {
        return $this->call('query', $timeout, ['pool' => $pool, 'sql' => $sql, 'args' => $args]);
    }

    /**
     * @param list<Statement> $statements
     * @return Pending<list<Result>>
     */
    public function startTransaction(string $pool, array $statements, ?float $timeout = null): Pending
    {
        $named = array_map(fn (array $pair): array => ['sql' => $pair[0], 'args' => $pair[1] ?? []], $statements);
        return $this->call('query', $timeout, ['pool' => $pool, 'statements' => array_values($named)]);
    }

    /**
     * @param list<mixed> $command
     * @return Pending<mixed>
     */
    public function startRedis(string $pool, array $command, ?float $timeout = null): Pending
    {
        $field = \is_array($command[0] ?? null) ? 'commands' : 'args';
        return $this->call('redis', $timeout, ['pool' => $pool, $field => $command]);
    }

    /**
     * Calls $handler at every multiple of that period, and returns the timer.
     *
     * @param callable(Tick): mixed $handler
     */
    public function tick(float $every, callable $handler): int
    {
        self::checkHandler($handler);
        $timer = $this->request('tick', ['every' => self::duration($every, least: 0.001)]);
        $this->timers[$timer] = [$handler, true];
        return $timer;
    }

    /**
     * Calls $handler once, and returns the timer.
     *
     * @param callable(Tick): mixed $handler
     */
    public function after(float $delay, callable $handler): int
    {
        self::checkHandler($handler);
        $timer = $this->request('after', ['delay' => self::duration($delay)]);
        $this->timers[$timer] = [$handler, false];
        return $timer;
    }

    /**
     * Rejects a generator, whose call would not run its body.
     *
     * @template T of callable
     * @param T $handler
     * @return T
     */
    private static function checkHandler(callable $handler): callable
    {
        if ((new \ReflectionFunction($handler(...)))->isGenerator()) {
            throw new \InvalidArgumentException('a handler must not be a generator: remove its yield');
        }
        return $handler;
    }

    /** Stops a timer. It never fires again. */
    public function clear(int $timer): void
    {
        if (isset($this->timers[$timer])) {
            unset($this->timers[$timer]);
            $this->channel->write("{\"op\":\"clear\",\"timer\":$timer}\n");
        }
    }

    /** @param array<string, mixed> $fields */
    private function request(string $op, array $fields): int
    {
        $id = ++$this->lastId;
        $line = "{\"op\":\"$op\",\"id\":$id";
        foreach ($fields as $name => $value) {
            if ($value !== null) {
                $line .= ",\"$name\":" . Json::encode($value);
            }
        }
        if ($this->channel->ended || !$this->channel->write("$line}\n")) {
            throw WorkerError::closed();
        }
        return $id;
    }

    /**
     * @param array<string, mixed> $fields
     * @return Pending<mixed>
     */
    private function call(string $op, ?float $timeout, array $fields): Pending
    {
        $id = $this->request($op, $timeout === null ? $fields : ['timeout' => self::duration($timeout)] + $fields);
        if ($op === 'task' || $op === 'broadcast') {
            // The other worker may need this one's handlers in order to reply. A pool never does.
            $this->callsToWorkers[$id] = true;
            return $this->calls[$id] = new Pending($this->advance);
        }
        return $this->calls[$id] = new Pending($this->readOnly);
    }

    /** Waits for input. Returns false at its end. */
    private function read(?float $timeout = null): bool
    {
        // A write may read, so the caller checks for its input again before this waits.
        if (($this->progress->isRequested || $this->drainId !== null) && $this->sendDueReports()) {
            return true;
        }
        if ($this->channel->read($timeout)) {
            return true;
        }
        $this->stopIfEnded();
        return false;
    }

    /** Outside a drain, the queued messages go to the successor, where their calls can succeed. */
    private function stopIfEnded(): void
    {
        if ($this->channel->ended && $this->progress->isEnabled && !$this->isDraining) {
            $this->isStopped = true;
        }
    }

    /** Reads while no handler is running, and reports progress once the input pauses. */
    private function waitForWork(): bool
    {
        $this->channel->readAheadSize = 0;
        if (!$this->read($this->progress->isStale ? 2 * ProgressWindow::INTERVAL : null)) {
            return false;
        }
        if ($this->progress->isStale && $this->channel->readAheadSize === 0) {
            $this->reportProgress();
        }
        return true;
    }

    /** Responds to progress and drain requests, and returns whether it did. receive() may run inside a write. */
    private function sendDueReports(): bool
    {
        $isDrained = $this->drainId !== null && !$this->busySenders && !$this->isInTimer
            && ($this->isHalted || ($this->inbox->isEmpty() && !$this->held));
        if (!$isDrained && !$this->progress->isRequested) {
            return false;
        }
        $this->reportProgress();
        if ($isDrained) {
            $line = "{\"op\":\"reply\",\"id\":$this->drainId}\n";
            $this->drainId = null;
            $this->channel->write($line);
        }
        return true;
    }

    /** Returns false if the channel is closed. With $isStarting, it announces a message and renews the credit. */
    private function reportProgress(bool $isStarting = false): bool
    {
        if (!$this->progress->isEnabled) {
            return true;
        }
        $runningCount = \count($this->busySenders) + (int) $isStarting;
        $waiting = array_filter(array_map(fn (Lane $lane): int => $lane->getFirstIndex(), array_values($this->held)));
        $this->progress->renew($isStarting, $runningCount);
        return $this->channel->write(json_encode([
            'op' => 'progress',
            'received' => $this->receivedCount,
            'waiting' => array_values($waiting),
            'running' => $runningCount,
            'credit' => $this->progress->credit,
        ]) . "\n");
    }

    private function receive(string $lines): void
    {
        foreach (Json::decodeLines($lines) as $envelope) {
            $op = $envelope->op;
            if ($op === 'message' || $op === 'task') {
                $this->inbox->enqueue($envelope);
            } elseif ($op === 'reply' && !isset($this->callsToWorkers[$envelope->id])) {
                $this->settle($envelope);
            } elseif ($op === 'timer') {
                $timer = $envelope->timer;
                $merged = isset($this->due[$timer]) ? $this->due[$timer]->missed + 1 : 0;
                $this->due[$timer] = new Tick($timer, $envelope->slot, ($envelope->missed ?? 0) + $merged);
            } elseif ($op === 'progress') {
                $this->progress->isEnabled = $this->progress->isRequested = true;
            } elseif ($op === 'drain') {
                $this->drainId = $envelope->id;
                $this->isDraining = $this->progress->isRequested = true;
            } elseif ($op === 'halt') {
                $this->isHalted = true;
            } else {
                $this->inbox->enqueue($envelope);
            }
        }
    }

    private function fire(): bool
    {
        $tick = $this->due[array_key_first($this->due)];
        [$handler, $repeats] = $this->timers[$tick->timer] ?? [null, false];
        unset($this->due[$tick->timer]);
        if (!$repeats) {
            unset($this->timers[$tick->timer]);
        }
        $this->isInTimer = true;
        try {
            if ($handler !== null) {
                $handler($tick);
            }
        } catch (Throwable $error) {
            $this->exitIfForked($error);
            self::log("the timer handler failed: $error");
        }
        $this->exitIfForked();
        $this->isInTimer = false;
        return true;
    }

    /** Deals with one thing that has been read. Returns false if there is none. */
    private function step(): bool
    {
        if ($this->held && $released = $this->release()) {
            $this->handle($released, $released->from ?? '');
            return true;
        }
        if ($this->inbox->isEmpty()) {
            return false;
        }
        $envelope = $this->inbox->dequeue();
        $sender = $envelope->from ?? '';
        if ($envelope->op === 'reply') {
            $this->settle($envelope);
            return true;
        }
        if (!isset($envelope->id)) {
            $this->receivedCount++;
        }
        $isIdle = $this->nesting === 0 && !$this->isStopped && !$this->isHalted; // spares the usual case a call
        if (!isset($this->held[$sender]) && ($isIdle || $this->mayStart($sender, false))) {
            $this->handle($envelope, $sender);
        } else {
            $envelope->index = isset($envelope->id) ? 0 : $this->receivedCount;
            ($this->held[$sender] ??= new Lane())->add($envelope);
        }
        return true;
    }

    private function release(): ?stdClass
    {
        foreach ($this->held as $sender => $lane) {
            if ($this->mayStart((string) $sender, $lane->awaited > 0)) {
                if ($lane->envelopes->count() === 1) {
                    unset($this->held[$sender]);
                }
                return $lane->take();
            }
        }
        return null;
    }

    /** A sender's messages take turns, unless it and this worker may be waiting for each other. */
    private function mayStart(string $sender, bool $awaited): bool
    {
        return $this->nesting < self::MAX_NESTING && !$this->isStopped && (!$this->isHalted || $awaited)
            && (!\in_array($sender, $this->busySenders, true) || ($awaited && $this->callsToWorkers));
    }

    private function settle(stdClass $reply): void
    {
        if (isset($this->calls[$reply->id])) {
            $this->calls[$reply->id]->reply = $reply;
            unset($this->calls[$reply->id], $this->callsToWorkers[$reply->id]);
        } elseif (isset($reply->error)) {
            unset($this->timers[$reply->id]);
            self::log("a timer was refused: {$reply->error->message}");
        }
    }

    private function handle(stdClass $envelope, string $sender): void
    {
        $isOneWay = !isset($envelope->id);
        if ($isOneWay && $this->progress->credit-- <= 0 && !$this->reportProgress(isStarting: true)) {
            $this->isStopped = true;
            return;
        }
        $this->nesting++;
        try {
            if (isset($envelope->error)) {
                throw new WorkerError($envelope->error->code, $envelope->error->message);
            }
            $outcome = '"data":null';
            if ($envelope->op === 'task') {
                $outcome = '"data":' . Json::encode($this->runTask($envelope, $sender));
            } elseif ($handler = $this->handlers[$envelope->op] ?? null) {
                $this->busySenders[] = $sender;
                try {
                    $handler($envelope->generation ?? new Message($envelope->data ?? null, $sender));
                } finally {
                    array_pop($this->busySenders);
                }
            }
        } catch (Throwable $error) {
            $this->exitIfForked($error);
            if ($envelope->op !== 'task' || !$error instanceof WorkerError || $error instanceof CallError) {
                self::log("the $envelope->op handler failed: $error");
            }
            $outcome = '"error":' . Json::encodeError($error);
        }
        if (hrtime(true) >= $this->channel->nextForkCheckAt) {
            $this->exitIfForked();
        }
        $this->nesting--;
        if (!$isOneWay) {
            $this->channel->write("{\"op\":\"reply\",\"id\":$envelope->id,$outcome}\n");
        } elseif ($this->progress->credit === 0) {
            if ($this->progress->isSlow()) {
                $this->channel->readAhead(); // a halt may be behind the queued messages
            }
            $this->stopIfEnded();
        }
    }

    private function runTask(stdClass $envelope, string $sender): mixed
    {
        $task = new Message($envelope->data ?? null, $sender, $envelope->slot ?? null);
        $isBatch = isset($this->handlers['row'])
            && \is_string($task->data->table ?? null) && \is_array($task->data->rows ?? null);
        $handler = $isBatch ? $this->handleRows(...) : $this->handlers['task']
            ?? throw new WorkerError('no_handler', "$this->process has no handler for tasks");
        if ($this->progress->isStale && $this->progress->takeTaskReport()) {
            $this->reportProgress();
        }
        $this->term->beginTask();
        try {
            return $handler($task);
        } finally {
            $this->term->endTask();
        }
    }

    /** @return array{failed: list<array{index: int, error: string}>} */
    private function handleRows(Message $task): array
    {
        $failures = [];
        $maxErrorSize = min(self::MAX_ROW_ERROR, intdiv(self::MAX_ROW_ERRORS, max(\count($task->data->rows), 1)));
        foreach ($task->data->rows as $index => $row) {
            try {
                $this->handlers['row']($row, $task);
            } catch (Throwable $error) {
                $this->exitIfForked($error);
                $text = json_decode(Json::encodeError($error, $maxErrorSize))->message;
                $failures[] = ['index' => $index, 'error' => $text];
            }
            $this->exitIfForked();
        }
        return ['failed' => $failures];
    }

    /** Ends a forked child when it leaves the handler that forked it, with the status of an uncaught $error. */
    private function exitIfForked(?Throwable $error = null): void
    {
        if (!$this->channel->isForked()) {
            return;
        }
        if ($error !== null) {
            self::log("a forked child of a handler failed: $error");
        }
        exit($error === null ? 0 : 255);
    }

    private static function duration(float $seconds, float $least = 0): string
    {
        if (!($seconds >= $least)) {
            throw new WorkerError('bad_message', "the duration must be $least seconds or more");
        }
        return sprintf('%.6Fs', $seconds);
    }

    private static function log(string $text): void
    {
        file_put_contents('php://stderr', "scheduld: $text\n");
    }
}

/**
 * What one sender sent that cannot start yet.
 *
 * @internal
 */
final class Lane
{
    public int $awaited = 0;

    /** @param SplQueue<stdClass> $envelopes */
    public function __construct(public readonly SplQueue $envelopes = new SplQueue())
    {
    }

    public function add(stdClass $envelope): void
    {
        $this->envelopes->enqueue($envelope);
        $this->awaited += (int) isset($envelope->id);
    }

    public function take(): stdClass
    {
        $envelope = $this->envelopes->dequeue();
        $this->awaited -= (int) isset($envelope->id);
        return $envelope;
    }

    /** Returns the index of the first one-way message, or 0 if there is none. */
    public function getFirstIndex(): int
    {
        foreach ($this->envelopes as $envelope) {
            if ($envelope->index > 0) {
                return $envelope->index;
            }
        }
        return 0;
    }
}

/**
 * Sizes the credit of progress reports, so that a busy worker sends about one each INTERVAL.
 *
 * @internal
 */
final class ProgressWindow
{
    /** In seconds. */
    public const INTERVAL = 0.01;
    private const QUICK_WINDOW_SIZE = 256;

    /** The daemon accepts reports. */
    public bool $isEnabled = false;
    /** The daemon is waiting for a report. */
    public bool $isRequested = false;
    /** The last report does not show the worker as idle. */
    public bool $isStale = false;
    /** The number of messages that may start before the next report. */
    public int $credit = 0;
    private int $size = 0;
    private float $startedAt = 0;
    private float $taskReportedAt = 0;

    public function renew(bool $isStarting, int $runningCount): void
    {
        $now = hrtime(true) / 1e9;
        $sustainableSize = $this->size * self::INTERVAL / max($now - $this->startedAt, 1e-9);
        $this->size = $isStarting ? max(1, (int) min($sustainableSize, 2 * $this->size)) : 0;
        $this->credit = max($this->size - 1, 0);
        $this->startedAt = $now;
        $this->isStale = $runningCount > 0;
        $this->isRequested = false;
    }

    /** Quick handlers reach a halt as soon by reading in order, which keeps fewer messages in memory. */
    public function isSlow(): bool
    {
        return $this->size < self::QUICK_WINDOW_SIZE;
    }

    /** Returns whether to report before a task, which may block the worker until it is killed. */
    public function takeTaskReport(): bool
    {
        $now = hrtime(true) / 1e9;
        if ($now - $this->taskReportedAt < self::INTERVAL) {
            return false;
        }
        $this->taskReportedAt = $now;
        return true;
    }
}

/**
 * TERM kills a worker that is in a task, and lets any other finish.
 *
 * The daemon waits for tasks before it sends TERM, so one that still runs has
 * been given up. It may be stuck where no PHP handler would get to run.
 *
 * @internal
 */
final class TermPolicy
{
    private ?Closure $onTerm = null;
    private bool $received = false;
    private int $tasks = 0;

    public function __construct(private readonly Channel $channel)
    {
    }

    public function install(): void
    {
        if (!function_exists('pcntl_signal') || pcntl_signal_get_handler(SIGTERM) !== SIG_DFL) {
            return;
        }
        $owner = getmypid();
        $this->onTerm = function () use ($owner): void {
            if (getmypid() !== $owner) {
                exit(128 + SIGTERM); // a fork must not shut the channel that it shares
            }
            $this->received = true;
            $this->channel->stopReading();
        };
        pcntl_async_signals(true);
        pcntl_signal(SIGTERM, $this->onTerm);
    }

    public function beginTask(): void
    {
        if ($this->received) {
            throw WorkerError::closed();
        }
        if ($this->tasks++ === 0 && $this->onTerm) {
            pcntl_signal(SIGTERM, SIG_DFL);
        }
    }

    public function endTask(): void
    {
        if (--$this->tasks === 0 && $this->onTerm) {
            pcntl_signal(SIGTERM, $this->onTerm);
        }
    }
}

/**
 * Lines over the inherited socket.
 *
 * @internal
 */
final class Channel
{
    private const CHUNK = 64 << 10;
    private const TYPE_MASK = 0o170000;
    private const SOCKET_TYPE = 0o140000;

    private const MAX_READ_AHEAD = 1 << 20;
    /** In nanoseconds. A fork takes longer, so a shorter time needs no system call to rule one out. */
    private const MIN_FORK_TIME = 50_000;

    public bool $ended = false;
    /** The bytes read since the worker was last idle. */
    public int $readAheadSize = 0;
    public int $nextForkCheckAt = 0;
    private readonly int $ownerPid;
    /** @var resource */
    private $socket;
    private string $partial = '';
    private string $unwritten = '';

    /** @param Closure(string): void $receive takes whole lines */
    public function __construct(private readonly Closure $receive)
    {
        $this->ownerPid = getmypid();
        $socket = self::quietly(fn () => fopen('php://fd/3', 'r+'));
        if (!$socket || (fstat($socket)['mode'] & self::TYPE_MASK) !== self::SOCKET_TYPE) {
            throw new WorkerError(
                'no_channel',
                "descriptor 3 is not scheduld's channel: set worker = true, and let any wrapper pass it on"
                    . ($socket ? '' : ' (' . (error_get_last()['message'] ?? 'cannot open it') . ')'),
            );
        }
        [$read, $write, $except] = [[$socket], null, null];
        if (self::quietly(fn () => stream_select($read, $write, $except, 0)) === false) {
            throw new WorkerError(
                'no_channel',
                'too many open files: stream_select() takes only descriptors below FD_SETSIZE (1024),'
                    . ' so call Worker::connect() before opening that many files or sockets',
            );
        }
        $this->socket = $socket;
        stream_set_blocking($socket, false);
        stream_set_read_buffer($socket, 0);
    }

    /** Returns whether this process is a fork of the one that connected. */
    public function isForked(): bool
    {
        $now = hrtime(true);
        if ($now < $this->nextForkCheckAt) {
            return false;
        }
        if (getmypid() !== $this->ownerPid) {
            return true;
        }
        $this->nextForkCheckAt = $now + self::MIN_FORK_TIME;
        return false;
    }

    /** Waits for more input, for at most $timeout seconds (less than 1). Returns false at its end. */
    public function read(?float $timeout = null): bool
    {
        if ($this->ended) {
            return false;
        }
        $this->rejectFork();
        $this->await(writable: false, timeout: $timeout);
        return !$this->ended;
    }

    /** Reads what has already arrived, up to a limit that keeps a larger backlog with the daemon. */
    public function readAhead(): void
    {
        do {
            $previousSize = $this->readAheadSize;
        } while ($previousSize < self::MAX_READ_AHEAD && $this->read(0) && $this->readAheadSize > $previousSize);
    }

    /** Returns false if the channel is closed. */
    public function write(string $line, bool $mayWait = false): bool
    {
        $this->unwritten .= $line;
        if ($mayWait && \strlen($this->unwritten) < self::CHUNK) {
            return true;
        }
        $this->rejectFork();
        [$bytes, $this->unwritten] = [$this->unwritten, ''];
        for ($done = 0; $done < \strlen($bytes); $done += $count) {
            $count = self::quietly(fn () => fwrite($this->socket, substr($bytes, $done, 4 * self::CHUNK)));
            if ($count === false) {
                return false;
            }
            if ($count === 0) {
                $this->await(writable: true);
            }
        }
        return true;
    }

    /** Ends the input after what has already arrived. */
    public function stopReading(): void
    {
        stream_socket_shutdown($this->socket, STREAM_SHUT_RD);
    }

    private function rejectFork(): void
    {
        if ($this->isForked()) {
            throw new WorkerError('no_channel', 'a forked child cannot use the channel of its parent');
        }
    }

    /** Reads while it waits to write too: whoever should make room may be waiting for this worker to read. */
    private function await(bool $writable, ?float $timeout = null): void
    {
        $chunk = self::quietly(function () use ($writable, $timeout): string|false|null {
            [$read, $write, $except] = [$this->ended ? [] : [$this->socket], $writable ? [$this->socket] : [], null];
            $readyCount = $timeout === null
                ? stream_select($read, $write, $except, null)
                : stream_select($read, $write, $except, 0, (int) ($timeout * 1e6));
            return $readyCount && $read ? fread($this->socket, self::CHUNK) : null;
        });
        if ($chunk === null) {
            return;
        }
        $this->readAheadSize += \strlen((string) $chunk);
        if ($chunk === false || $chunk === '') {
            $this->ended = $chunk === false || feof($this->socket);
        } elseif (($end = strrpos($chunk, "\n")) === false) {
            $this->partial .= $chunk;
        } else {
            [$lines, $this->partial] = [$this->partial . substr($chunk, 0, $end), substr($chunk, $end + 1)];
            ($this->receive)($lines);
        }
    }

    /** Unlike @, this also keeps warnings from an application's error handler, which may throw. */
    private static function quietly(Closure $call): mixed
    {
        set_error_handler(null);
        try {
            return @$call();
        } finally {
            restore_error_handler();
        }
    }
}

/**
 * JSON that keeps every value as it is.
 *
 * @internal
 */
final class Json
{
    private const MAX_DATA = (16 << 20) - 1024;
    private const MAX_ERROR = 16 << 10;
    private const MAX_DEPTH = 10_000;
    private const FLAGS = JSON_THROW_ON_ERROR | JSON_PRESERVE_ZERO_FRACTION | JSON_UNESCAPED_SLASHES
        | JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_LINE_TERMINATORS;

    /** Null outside of encode, and empty until that meets a BigInt. */
    private static ?string $numberMark = null;

    public static function encode(mixed $value): string
    {
        self::$numberMark = '';
        try {
            $json = json_encode($value, self::FLAGS, self::MAX_DEPTH);
            if (self::$numberMark !== '') {
                $json = preg_replace('/"' . self::$numberMark . '(-?\d+)"/', '$1', $json);
            }
        } catch (JsonException $error) {
            throw new WorkerError('bad_message', "cannot encode the data: {$error->getMessage()}");
        } finally {
            self::$numberMark = null;
        }
        if (\strlen($json) > self::MAX_DATA) {
            throw new WorkerError('too_large', \strlen($json) . ' bytes of data do not fit in a line of 16 MiB');
        }
        return $json;
    }

    /** json_encode cannot write raw digits, so encode unquotes the strings that carry a random mark. */
    public static function markAsNumber(string $digits): string
    {
        if (self::$numberMark === '') {
            self::$numberMark = bin2hex(random_bytes(16));
        }
        return self::$numberMark . $digits;
    }

    public static function encodeError(Throwable $error, int $maxSize = self::MAX_ERROR): string
    {
        [$code, $message] = $error instanceof WorkerError
            ? [$error instanceof CallError ? 'failed' : $error->errorCode, $error->getMessage()]
            : ['failed', get_debug_type($error) . ': ' . $error->getMessage()];
        $fields = ['code' => $code, 'message' => substr($message, 0, $maxSize)];
        return json_encode($fields, self::FLAGS | JSON_INVALID_UTF8_SUBSTITUTE);
    }

    /** @return list<stdClass> */
    public static function decodeLines(string $lines): array
    {
        // One call for many lines is faster than one for each.
        $list = '[' . str_replace("\n", ',', $lines) . ']';
        try {
            $envelopes = json_decode($list, false, self::MAX_DEPTH, JSON_THROW_ON_ERROR);
        } catch (JsonException $error) {
            if (str_contains($lines, "\n")) {
                return array_merge(...array_map(self::decodeLines(...), explode("\n", $lines)));
            }
            // The data comes last, and what comes before it is enough to answer.
            $head = json_decode(strstr($lines, ',"data":', true) . '}', flags: JSON_THROW_ON_ERROR);
            $message = "cannot decode the data: {$error->getMessage()}";
            $head->error = (object) ['code' => 'bad_message', 'message' => $message];
            return [$head];
        }
        if (!preg_match('/[:,[\s-]\d{19}/', $list)) {
            return $envelopes;
        }
        return self::withBigInts($envelopes, json_decode($list, false, self::MAX_DEPTH, JSON_BIGINT_AS_STRING));
    }

    /** A big integer is what decodes to a float one way, and to a string the other. */
    private static function withBigInts(mixed $rounded, mixed $exact): mixed
    {
        if (\is_array($rounded)) {
            return array_map(self::withBigInts(...), $rounded, $exact);
        }
        if ($rounded instanceof stdClass) {
            foreach ($rounded as $name => $value) {
                $rounded->$name = self::withBigInts($value, $exact->$name);
            }
        }
        return \is_float($rounded) && \is_string($exact) ? new BigInt($exact) : $rounded;
    }
}
