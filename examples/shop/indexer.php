<?php

declare(strict_types=1);

require __DIR__ . '/../../clients/php/Scheduld.php';

$worker = Scheduld\Worker::connect();
$worker->query('media', 'CREATE TABLE IF NOT EXISTS images (
    source VARCHAR(32), source_id BIGINT, host VARCHAR(255) NOT NULL, path VARCHAR(255) NOT NULL,
    PRIMARY KEY (source, source_id))');

$worker->onTask(function (Scheduld\Message $chunk) use ($worker): array {
    $images = $failed = [];
    foreach ($chunk->data->rows as $index => $row) {
        $url = parse_url($row->image_url ?? $row->original_img);
        if (isset($url['host'], $url['path'])) {
            $images[] = [$chunk->data->table, $row->id, $url['host'], $url['path']];
        } else {
            $failed[] = ['index' => $index, 'error' => 'the address has no host or no path'];
        }
    }
    // REPLACE, because a chunk comes again if a crash cuts it off.
    foreach (array_chunk($images, 1000) as $some) {
        $tuples = implode(', ', array_fill(0, count($some), '(?, ?, ?, ?)'));
        $worker->query('media', "REPLACE INTO images VALUES $tuples", array_merge(...$some));
    }
    return ['failed' => $failed];
});
$worker->run();
