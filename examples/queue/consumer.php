<?php

declare(strict_types=1);

require __DIR__ . '/../../clients/php/Scheduld.php';

$worker = Scheduld\Worker::connect();
$worker->tick(0.1, function () use ($worker): void {
    foreach (glob('spool/*.json') ?: [] as $file) {
        // A task, unlike a message, is answered. If it fails, the order stays in the queue.
        $worker->task('till/0', json_decode(file_get_contents($file), flags: JSON_THROW_ON_ERROR));
        unlink($file);
    }
});
$worker->run();
