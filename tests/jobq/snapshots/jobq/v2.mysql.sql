-- layout snapshot, format 1
-- name = "jobq"
-- version = 2
-- record_format = "1"
-- owns = ["jobq_*"]
-- engine = "mysql"

CREATE TABLE jobq_queues (name VARCHAR(40) NOT NULL PRIMARY KEY);

INSERT INTO jobq_queues (name) VALUES ('jobq_default');

CREATE TABLE jobq_jobs (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    queue VARCHAR(40) NOT NULL DEFAULT 'jobq_default',
    payload TEXT NOT NULL,
    FOREIGN KEY (queue) REFERENCES jobq_queues (name)
);

ALTER TABLE jobq_jobs ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;

CREATE INDEX jobq_jobs_by_priority ON jobq_jobs (priority, id);
