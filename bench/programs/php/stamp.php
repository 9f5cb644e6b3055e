<?php

declare(strict_types=1);

function stamp(string $slot): void
{
    $now = gettimeofday();
    $line = sprintf("%d%06d000 %d %s\n", $now['sec'], $now['usec'], getmypid(), $slot);
    file_put_contents(getenv('STAMP_FILE'), $line, FILE_APPEND);
}

if ($argv[0] === __FILE__) {
    stamp(getenv('SCHEDULD_SLOT'));
}
