-- +goose Up
CREATE TABLE marks (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    at   INTEGER NOT NULL, -- nanoseconds since the Unix epoch
    note TEXT NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;
