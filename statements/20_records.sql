-- Records are appended and never edited. Their bodies are JSON.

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

-- A retried append carries the same request id, and so cannot land twice.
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

-- These two keep accounts.used_bytes equal to the total of the account's records.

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
