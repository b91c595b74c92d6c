CREATE TABLE jobq_jobs (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    queue VARCHAR(40) NOT NULL DEFAULT 'jobq_default',
    payload TEXT NOT NULL,
    FOREIGN KEY (queue) REFERENCES jobq_queues (name)
);
