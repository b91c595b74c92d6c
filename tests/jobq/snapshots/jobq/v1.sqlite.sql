-- layout snapshot, format 1
-- name = "jobq"
-- version = 1
-- record_format = "1"
-- owns = ["jobq_*"]
-- engine = "sqlite"

CREATE TABLE jobq_queues (name VARCHAR(40) NOT NULL PRIMARY KEY);

INSERT INTO jobq_queues (name) VALUES ('jobq_default');

CREATE TABLE jobq_jobs (
    id INTEGER PRIMARY KEY,
    queue VARCHAR(40) NOT NULL DEFAULT 'jobq_default',
    payload TEXT NOT NULL,
    FOREIGN KEY (queue) REFERENCES jobq_queues (name)
);
