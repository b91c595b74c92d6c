ALTER TABLE jobq_jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;

CREATE INDEX jobq_jobs_by_priority ON jobq_jobs (priority, id);
