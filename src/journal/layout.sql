-- `subject` is the destination, or the source of a mere plan.
CREATE TABLE runs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, subject TEXT NOT NULL, run TEXT NOT NULL);
CREATE INDEX runs_by_subject ON runs (subject, number);
CREATE INDEX migrations_by_subject ON runs (subject, number) WHERE run ->> 'type' <> 'load';

CREATE TABLE surveys (run TEXT PRIMARY KEY, survey TEXT NOT NULL);
CREATE TABLE partitions (run TEXT, name TEXT, plan TEXT NOT NULL, PRIMARY KEY (run, name)) WITHOUT ROWID;
CREATE TABLE objects (
    run TEXT, partition TEXT, uri TEXT, etag TEXT NOT NULL, size INTEGER NOT NULL, inspection TEXT NOT NULL, outcome TEXT,
    PRIMARY KEY (run, partition, uri)
) WITHOUT ROWID;

CREATE TABLE watches (destination TEXT PRIMARY KEY, watch TEXT NOT NULL);
CREATE TABLE audit (number INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL);

-- What can be read again from a table or its source. `owner` is the table's UUID.
CREATE TABLE cache (owner TEXT, kind TEXT, key TEXT, value TEXT NOT NULL, UNIQUE (owner, kind, key));
