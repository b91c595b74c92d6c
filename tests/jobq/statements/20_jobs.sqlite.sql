CREATE TABLE jobq_jobs (
    id INTEGER PRIMARY KEY,
    queue VARCHAR(40) NOT NULL DEFAULT 'jobq_default',
    payload TEXT NOT NULL,
    FOREIGN KEY (queue) REFERENCES jobq_queues (name)
);
