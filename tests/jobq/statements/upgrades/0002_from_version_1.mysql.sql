-- Version 1 to 2.

ALTER TABLE `jobq_jobs`
  ADD COLUMN `priority` int NOT NULL DEFAULT '0',
  ADD INDEX `jobq_jobs_by_priority` (`priority`,`id`);

-- `layout plan --amend` replaces this file unless you edit it. Its digest: 7909f22c4e2498a7
