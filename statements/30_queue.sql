-- Work that a thread is waiting for. A worker leases a job, and the lease can run out.

CREATE TABLE jobs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id    INTEGER NOT NULL REFERENCES threads (id) ON DELETE CASCADE,
    payload      TEXT NOT NULL CHECK (json_valid(payload)),
    state        TEXT NOT NULL DEFAULT 'pending'
                 CHECK (state IN ('pending', 'leased', 'done', 'failed')),
    priority     INTEGER NOT NULL DEFAULT 0,
    due_at       INTEGER NOT NULL DEFAULT 0,
    leased_until INTEGER,
    CONSTRAINT lease_fits_state CHECK ((state = 'leased') = (leased_until IS NOT NULL))
) STRICT;

CREATE INDEX jobs_due ON jobs (priority DESC, due_at) WHERE state = 'pending';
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
