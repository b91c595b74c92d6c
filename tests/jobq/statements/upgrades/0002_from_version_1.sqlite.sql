-- Version 1 to 2.

ALTER TABLE jobq_jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;

CREATE INDEX jobq_jobs_by_priority ON jobq_jobs (priority, id);

-- `layout plan --amend` replaces this file unless you edit it. Its digest: cbc814367080a797
