-- +goose Up
CREATE TABLE passes (
    id           TEXT NOT NULL PRIMARY KEY,
    job          TEXT NOT NULL UNIQUE,
    definition   TEXT NOT NULL,
    checkpointed INTEGER NOT NULL,
    ended        INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Keys are JSON.
CREATE TABLE tables (
    pass        TEXT NOT NULL REFERENCES passes ON DELETE CASCADE,
    position    INTEGER NOT NULL,
    name        TEXT NOT NULL,
    key_columns TEXT NOT NULL,
    cursor_key  TEXT NOT NULL DEFAULT 'null',
    end_key     TEXT NOT NULL,
    last_chunk  INTEGER NOT NULL DEFAULT 0,
    planned     INTEGER NOT NULL DEFAULT 0,
    done        INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (pass, position)
) STRICT, WITHOUT ROWID;

-- A chunk is deleted once it is done.
CREATE TABLE chunks (
    pass     TEXT NOT NULL REFERENCES passes ON DELETE CASCADE,
    position INTEGER NOT NULL,
    state    TEXT NOT NULL CHECK (state IN ('waiting', 'claimed', 'failed')),
    number   INTEGER NOT NULL,
    bounds   TEXT NOT NULL,
    single   INTEGER NOT NULL,
    size     INTEGER NOT NULL,
    error    TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (pass, position, state, number)
) STRICT, WITHOUT ROWID;

-- The passes that may still have rows in a user's table of checkpoints.
CREATE TABLE unpruned (
    pass TEXT NOT NULL PRIMARY KEY,
    job  TEXT NOT NULL
) STRICT;
