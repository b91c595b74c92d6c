-- A thread is an ordered log of records that belongs to one account.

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
