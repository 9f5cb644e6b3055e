-- +goose Up
-- Times are microseconds since the Unix epoch, and the slot nanoseconds.
CREATE TABLE runs (
    seq         INTEGER PRIMARY KEY, -- grows with each start, and is never below started
    job         TEXT NOT NULL,
    run         TEXT NOT NULL,
    status      TEXT NOT NULL,       -- 'running' until it ends
    cause       TEXT NOT NULL,
    slot        INTEGER NOT NULL,
    started     INTEGER NOT NULL,
    duration_us INTEGER NOT NULL,
    attempts    INTEGER NOT NULL,
    exit_code   INTEGER,
    row_count   INTEGER,
    error       TEXT NOT NULL,
    note        TEXT NOT NULL,
    output      BLOB
) STRICT;
CREATE INDEX runs_of_job ON runs (job, status, seq);
CREATE INDEX runs_by_status ON runs (status, seq);

-- The newest run of each job with each status, and how many of those are stored.
CREATE TABLE latest (
    job    TEXT NOT NULL,
    status TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    stored INTEGER NOT NULL,
    PRIMARY KEY (job, status)
) STRICT, WITHOUT ROWID;
