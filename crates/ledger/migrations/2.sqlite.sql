-- The totals are kept for each job id. SQLite cannot change a table's key, so the tables are made anew.
CREATE TEMP TABLE old_spending AS SELECT * FROM spending_by_job;
DROP TABLE spending_by_job;
CREATE TABLE spending_by_job (
    job TEXT NOT NULL,
    day TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    calls BIGINT NOT NULL,
    confirmed_micros BIGINT NOT NULL,
    unknown_calls BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    below_price BIGINT NOT NULL,
    full_price BIGINT NOT NULL,
    job_id BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (job, job_id, day, endpoint)
);
INSERT INTO spending_by_job SELECT * FROM old_spending;
DROP TABLE old_spending;

CREATE TEMP TABLE old_counts AS SELECT * FROM result_counts;
DROP TABLE result_counts;
CREATE TABLE result_counts (
    job TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    tasks BIGINT NOT NULL,
    last_replay BIGINT NOT NULL,
    detail TEXT,
    job_id BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (job, job_id, endpoint, status, reason)
);
INSERT INTO result_counts SELECT * FROM old_counts;
DROP TABLE old_counts;
CREATE INDEX result_counts_failed ON result_counts (tasks) WHERE status = 'failed';
