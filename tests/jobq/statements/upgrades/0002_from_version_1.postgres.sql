-- Version 1 to 2.
-- transaction: none

ALTER TABLE jobq_jobs ADD COLUMN priority integer NOT NULL DEFAULT 0;

CREATE INDEX CONCURRENTLY jobq_jobs_by_priority ON jobq_jobs (priority, id);

-- `layout plan --amend` replaces this file unless you edit it. Its digest: 38eff97db64315f0
