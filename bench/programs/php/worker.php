<?php

declare(strict_types=1);

use Scheduld\Message;
use Scheduld\Tick;
use Scheduld\Worker;

require __DIR__ . '/stamp.php';
require __DIR__ . '/../../../clients/php/Scheduld.php';

function drive(Worker $worker, string $role, int $n, string $report, mixed $payload): void
{
    $seconds = [];
    $timed = function (Closure $work) use (&$seconds): mixed {
        $start = hrtime(true);
        $reply = $work();
        $seconds[] = (hrtime(true) - $start) / 1e9;
        return $reply;
    };
    $sendAll = function () use ($worker, $n, $payload): int {
        $worker->batch(function () use ($worker, $n, $payload): void {
            for ($i = 0; $i < $n; $i++) {
                $worker->send('sink/0', $payload);
            }
        });
        return $worker->task('sink/0', 'count');
    };
    $sum = fn (Closure $each): int => array_sum(array_map($each, range(1, $n)));
    $task = fn () => $worker->task('sink/0', $payload);
    $query = fn () => $worker->query('source', 'SELECT * FROM events WHERE id <= ?', [$payload]);
    $redis = fn () => $worker->redis('cache', ['LRANGE', 'list', 0, $payload - 1]);

    $task();
    $count = match ($role) {
        'messages' => $timed($sendAll),
        'tasks' => $sum(fn () => (int) (serialize($timed($task)) === serialize($payload))),
        'broadcasts' => $sum(fn () => count($timed(fn () => $worker->broadcast($payload, to: 'sink'))->acked)),
        'query' => $sum(fn () => count($timed($query)->rows)),
        'redis' => $sum(fn () => count($timed($redis))),
    };
    file_put_contents($report, json_encode(['seconds' => $seconds, 'count' => $count]) . "\n");
}

function stampAfter(Worker $worker, float $delay): void
{
    $worker->after($delay, function (Tick $tick) use ($worker, $delay): void {
        stamp($tick->slot);
        stampAfter($worker, $delay);
    });
}

$worker = Worker::connect();
if ($argv[1] === 'sink') {
    $count = 0;
    $worker->onMessage(function () use (&$count): void {
        $count++;
    });
    $worker->onTask(function (Message $task) use (&$count): mixed {
        return $task->data === 'count' ? $count : $task->data;
    });
} elseif ($argv[1] === 'stamp') {
    $worker->onTask(fn (Message $task) => stamp($task->slot));
} elseif ($argv[1] === 'tick') {
    $worker->tick($argv[2] / 1000, fn (Tick $tick) => stamp($tick->slot));
} elseif ($argv[1] === 'after') {
    stampAfter($worker, $argv[2] / 1000);
} else {
    $worker->after(0.001, fn () => drive($worker, $argv[1], (int) $argv[2], $argv[3], json_decode($argv[4])));
}
$worker->run();
