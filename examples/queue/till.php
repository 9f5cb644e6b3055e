<?php

declare(strict_types=1);

require __DIR__ . '/../../clients/php/Scheduld.php';

$worker = Scheduld\Worker::connect();
$total = 0;
$worker->onTask(function (Scheduld\Message $order) use (&$total): void {
    $total += $order->data->cents;
    echo "an order from $order->sender makes $total cents\n";
});
$worker->run();
