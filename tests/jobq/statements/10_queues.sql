CREATE TABLE jobq_queues (name VARCHAR(40) NOT NULL PRIMARY KEY);

INSERT INTO jobq_queues (name) VALUES ('jobq_default');
