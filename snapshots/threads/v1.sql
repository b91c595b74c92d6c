-- layout snapshot, format 1
-- name = "threads"
-- version = 1
-- record_format = "json/1"
-- engine = "sqlite"

CREATE TABLE accounts (
    id          INTEGER PRIMARY KEY,
    handle      TEXT NOT NULL COLLATE NOCASE UNIQUE CHECK (length(handle) BETWEEN 1 AND 64),
    quota_bytes INTEGER CHECK (quota_bytes > 0),
    used_bytes  INTEGER NOT NULL DEFAULT 0 CHECK (used_bytes >= 0),
    CONSTRAINT within_quota CHECK (used_bytes <= quota_bytes)
) STRICT;

CREATE TABLE threads (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    account_id INTEGER NOT NULL REFERENCES accounts (id) ON DELETE RESTRICT,
    parent_id  INTEGER REFERENCES threads (id) ON DELETE SET NULL,
    title      TEXT NOT NULL,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s', 'now')),
    closed_at  INTEGER CHECK (closed_at >= created_at)
) STRICT;

CREATE INDEX threads_open ON threads (account_id, created_at DESC) WHERE closed_at IS NULL;

CREATE INDEX threads_by_parent ON threads (parent_id) WHERE parent_id IS NOT NULL;

CREATE TABLE thread_labels (
    thread_id INTEGER NOT NULL REFERENCES threads (id) ON DELETE CASCADE,
    label     TEXT NOT NULL COLLATE NOCASE,
    PRIMARY KEY (thread_id, label)
) STRICT, WITHOUT ROWID;

CREATE INDEX thread_labels_by_label ON thread_labels (label);

CREATE TABLE record_kinds (
    kind TEXT NOT NULL PRIMARY KEY
) STRICT, WITHOUT ROWID;

INSERT INTO record_kinds (kind) VALUES ('message'), ('event'), ('summary');

CREATE TABLE records (
    thread_id INTEGER NOT NULL REFERENCES threads (id) ON DELETE RESTRICT,
    position  INTEGER NOT NULL CHECK (position >= 1),
    kind      TEXT NOT NULL REFERENCES record_kinds (kind),
    body      TEXT NOT NULL CHECK (json_valid(body)),
    bytes     INTEGER NOT NULL GENERATED ALWAYS AS (length(CAST(body AS BLOB))) STORED,
    PRIMARY KEY (thread_id, position)
) STRICT, WITHOUT ROWID;

CREATE UNIQUE INDEX records_by_request ON records (thread_id, json_extract(body, '$.requestId'))
    WHERE json_extract(body, '$.requestId') IS NOT NULL;

CREATE INDEX records_summaries ON records (thread_id, position DESC) WHERE kind = 'summary';

CREATE TABLE read_marks (
    reader    TEXT NOT NULL,
    thread_id INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    PRIMARY KEY (reader, thread_id),
    FOREIGN KEY (thread_id, position) REFERENCES records (thread_id, position) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

CREATE INDEX read_marks_by_record ON read_marks (thread_id, position);

CREATE TRIGGER records_are_final BEFORE UPDATE ON records
BEGIN
    SELECT RAISE(ABORT, 'records cannot be edited');
END;

CREATE TRIGGER records_need_an_open_thread BEFORE INSERT ON records
WHEN (SELECT closed_at FROM threads WHERE id = new.thread_id) IS NOT NULL
BEGIN
    SELECT RAISE(ABORT, 'the thread is closed');
END;

CREATE TRIGGER records_add_bytes AFTER INSERT ON records
BEGIN
    UPDATE accounts SET used_bytes = used_bytes + new.bytes
    WHERE id = (SELECT account_id FROM threads WHERE id = new.thread_id);
END;

CREATE TRIGGER records_release_bytes AFTER DELETE ON records
BEGIN
    UPDATE accounts SET used_bytes = used_bytes - old.bytes
    WHERE id = (SELECT account_id FROM threads WHERE id = old.thread_id);
END;

CREATE VIEW thread_activity AS
SELECT t.id, t.title, count(r.position) AS records, coalesce(sum(r.bytes), 0) AS bytes
FROM threads AS t
LEFT JOIN records AS r ON r.thread_id = t.id
GROUP BY t.id;

CREATE TABLE jobs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id    INTEGER NOT NULL REFERENCES threads (id) ON DELETE CASCADE,
    payload      TEXT NOT NULL CHECK (json_valid(payload)),
    state        TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'leased', 'done')),
    due_at       INTEGER NOT NULL DEFAULT 0,
    leased_until INTEGER,
    CONSTRAINT lease_fits_state CHECK ((state = 'leased') = (leased_until IS NOT NULL))
) STRICT;

CREATE INDEX jobs_due ON jobs (due_at) WHERE state = 'pending';

CREATE INDEX jobs_by_task ON jobs (json_extract(payload, '$.task'));

CREATE UNIQUE INDEX jobs_one_lease_per_thread ON jobs (thread_id) WHERE state = 'leased';

CREATE TABLE job_attempts (
    job_id  INTEGER NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    attempt INTEGER NOT NULL CHECK (attempt >= 1),
    worker  TEXT NOT NULL,
    error   TEXT,
    PRIMARY KEY (job_id, attempt)
) STRICT, WITHOUT ROWID;

CREATE INDEX job_attempts_failed ON job_attempts (worker) WHERE error IS NOT NULL;

CREATE INDEX jobs_by_thread ON jobs (thread_id);

CREATE TRIGGER jobs_stay_done BEFORE UPDATE OF state ON jobs
WHEN old.state = 'done' AND new.state <> 'done'
BEGIN
    SELECT RAISE(ABORT, 'the job is done');
END;
