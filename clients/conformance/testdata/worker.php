<?php

// Performs the steps of the conformance suite.

declare(strict_types=1);

use Scheduld\Message;
use Scheduld\Pending;
use Scheduld\Tick;
use Scheduld\Worker;
use Scheduld\WorkerError;

require __DIR__ . '/../../php/Scheduld.php';

// As frameworks do, and without regard for @.
set_error_handler(fn (int $level, string $text) => throw new ErrorException($text, 0, $level));

$files = in_array('many-files', $argv, true) ? array_map(fn () => fopen('/dev/null', 'r'), range(1, 1100)) : [];
$worker = Worker::connect();
$notes = [];
$counted = 0;

function awaitFile(string $name): void
{
    echo "awaiting $name\n";
    while (!file_exists($name)) {
        usleep(2000);
    }
}

function start(stdClass $step): Pending
{
    global $worker;
    $timeout = $step->seconds ?? null;
    return match ($step->do) {
        'task' => $worker->startTask($step->to, $step->value ?? null, $timeout),
        'query' => $worker->startQuery($step->to, $step->sql, $step->args ?? [], $timeout),
        'transaction' => $worker->startTransaction(
            $step->to,
            array_map(fn ($each) => [$each->sql, $each->args ?? []], $step->steps),
            $timeout,
        ),
        'redis' => $worker->startRedis($step->to, $step->args ?? array_column($step->steps, 'args'), $timeout),
    };
}

function tick(stdClass $step, Message $message): void
{
    global $worker, $notes;
    $worker->tick($step->seconds, function (Tick $tick) use ($step, $message, $worker, &$notes): void {
        $notes[] = ['slot' => $tick->slot, 'missed' => $tick->missed];
        try {
            perform($step->value, $message);
        } finally {
            if (--$step->count === 0) {
                $worker->clear($tick->timer);
                echo "cleared\n";
            }
        }
    });
}

function errorCode(stdClass $step, Message $message): ?string
{
    try {
        perform($step, $message);
        return null;
    } catch (WorkerError $error) {
        return $error->errorCode;
    }
}

/** Returns the child's exit status. The child leaves the handler without calling exit(). */
function performInChild(stdClass $step, Message $message): mixed
{
    $pid = pcntl_fork();
    if ($pid === 0) {
        return perform($step, $message);
    }
    pcntl_waitpid($pid, $status);
    return pcntl_wexitstatus($status);
}

function perform(stdClass $step, Message $message): mixed
{
    global $worker, $notes, $counted;
    $value = $step->value ?? null;
    return match ($step->do) {
        'echo' => $value,
        'who' => [$worker->process, $worker->instance, $message->sender, $message->slot !== null],
        'steps' => array_map(fn ($each) => perform($each, $message), $step->steps),
        'note' => $notes[] = $value,
        'remember' => $notes[] = perform($value, $message),
        'notes' => $notes,
        'count' => $counted += $step->count,
        'print' => print("$value\n"),
        'throw' => throw new RuntimeException($value),
        'refuse' => throw new WorkerError('refused', $value),
        'catch' => errorCode($value, $message),
        'unencodable' => NAN,
        'text' => str_repeat('x', $step->count),
        'await' => awaitFile($value),
        'sleep' => file_exists('skip-sleeps') ? null : usleep((int) ($step->seconds * 1e6)),
        'crash' => exit(9),
        'throw-long' => throw new RuntimeException(str_repeat('x', $step->count)),
        'fork' => performInChild($value, $message),
        'spin' => hash_pbkdf2('sha512', 'a', 'b', PHP_INT_MAX),
        'send' => $worker->send($step->to, $value),
        'flood' => $worker->batch(function () use ($worker, $step): void {
            for ($i = 0; $i < $step->count; $i++) {
                $worker->send($step->to, $step->value);
            }
        }),
        'broadcast' => $worker->broadcast($value, $step->to ?? null, $step->seconds ?? null),
        'tick' => tick($step, $message),
        'after' => $worker->after($step->seconds ?? 0, fn () => perform($value, $message)),
        'clear' => $worker->clear(perform($value, $message)),
        'parallel' => array_map(fn (Pending $pending) => $pending->wait(), array_map(start(...), $step->steps)),
        default => start($step)->wait(),
    };
}

if (!in_array('bare', $argv, true)) {
    $worker->onTask(fn (Message $task) => perform($task->data, $task));
    $worker->onMessage(fn (Message $message) => perform($message->data, $message));
    $worker->onReload(fn (int $generation) => $GLOBALS['notes'][] = $generation);
}
if (in_array('rows', $argv, true)) {
    $worker->onRow(function (stdClass $row, Message $task): void {
        if ($task->data->label) {
            echo "row of {$task->data->table} with {$task->data->label}\n";
        }
        perform($row, $task);
    });
}
$worker->run();
if (in_array('lingering', $argv, true)) {
    awaitFile('exit');
}
echo "cleaned up\n";
