-- How many hits of a rank check could not be read.
ALTER TABLE result_details ADD COLUMN unread BIGINT;

-- The headers of a reply that its profile returns to callers, as a JSON object.
ALTER TABLE result_details ADD COLUMN headers {text};

-- A fleet key's limits. An amount is in millionths of a credit, or after `$` in billionths of the currency,
-- and `allowed` has a name on each line.
ALTER TABLE fleet_keys ADD COLUMN daily {text};
ALTER TABLE fleet_keys ADD COLUMN monthly {text};
ALTER TABLE fleet_keys ADD COLUMN requests_per_minute BIGINT;
ALTER TABLE fleet_keys ADD COLUMN allowed {text} NOT NULL DEFAULT '';
ALTER TABLE fleet_keys ADD COLUMN expires_at_ms BIGINT;

-- What a provider keeps for each fleet key, such as a response, by the SHA-256 of its id.
CREATE TABLE kept_ids (
    key_id {text} NOT NULL,
    hash {text} NOT NULL,
    account {text} NOT NULL,
    PRIMARY KEY (key_id, hash)
);

-- A job's results in the order of its tasks, each one's pages and follow-ups after it. Earlier formats' rows have 0.
ALTER TABLE results ADD COLUMN task_order BIGINT NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN branch {text} NOT NULL DEFAULT '';
CREATE INDEX results_in_order ON results (job, job_id, task_order, branch, seq) WHERE job <> '';

-- The cells of a task's row that were not sent. They belong to every result of the job that has this `task_order`.
CREATE TABLE kept_cells (
    job {text} NOT NULL,
    job_id BIGINT NOT NULL,
    task_order BIGINT NOT NULL,
    cells {text} NOT NULL,
    PRIMARY KEY (job, job_id, task_order)
);

-- Whose ledger this is: the fleet's name, the life of its Redis data, and where that Redis is.
ALTER TABLE ledger ADD COLUMN fleet {text};
ALTER TABLE ledger ADD COLUMN epoch {text};
ALTER TABLE ledger ADD COLUMN home {text};

-- `open`, `finished`, `lost` or `abandoned`. It is NULL for a job that ended under an earlier format.
ALTER TABLE jobs ADD COLUMN state {text};
CREATE INDEX jobs_unfinished ON jobs (state) WHERE state <> 'finished';

-- The numbers of the first and the last row that came from this life of the Redis data under this format.
ALTER TABLE cursors ADD COLUMN first_seq BIGINT;
ALTER TABLE cursors ADD COLUMN last_seq BIGINT;

-- Results of tasks with no job that Redis has lost since they were stored. A new result of that id supersedes one.
CREATE TABLE undone_results (
    seq {seq} PRIMARY KEY,
    id {text} NOT NULL
);

-- Rank history, which is worked out from `results`. A run's are read up to `read_seq`, which is -1 if it is no rank check.
CREATE INDEX jobs_by_id ON jobs (id);
CREATE INDEX jobs_by_series ON jobs (series, id) WHERE series IS NOT NULL;
CREATE TABLE rank_runs (
    job_id {seq} PRIMARY KEY,
    read_seq BIGINT NOT NULL,
    checked_at_ms BIGINT
);
CREATE TABLE rank_checks (
    job_id BIGINT NOT NULL,
    task BIGINT NOT NULL,
    result_seq BIGINT NOT NULL,
    keyword BIGINT NOT NULL,
    found_at BIGINT,
    reach BIGINT NOT NULL,
    is_sure BIGINT NOT NULL,
    checked_at_ms BIGINT NOT NULL,
    PRIMARY KEY (job_id, task)
);
CREATE INDEX rank_checks_sure ON rank_checks (keyword, job_id, found_at, reach) WHERE is_sure = 1;
CREATE INDEX rank_checks_best ON rank_checks (keyword, found_at, job_id) WHERE found_at IS NOT NULL;

-- Old bodies, many to a pack. Results that share an answer share its place.
CREATE TABLE packs (
    id {seq} PRIMARY KEY,
    zstd {bytes} NOT NULL
);
CREATE TABLE packed_bodies (
    seq {seq} PRIMARY KEY,
    finished_at_ms BIGINT NOT NULL,
    pack BIGINT NOT NULL,
    start BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);
CREATE INDEX packed_bodies_by_age ON packed_bodies (finished_at_ms);
CREATE INDEX packed_bodies_by_pack ON packed_bodies (pack);

-- The gateway's calls up to here have lost their payloads and replies.
ALTER TABLE ledger ADD COLUMN aged_seq BIGINT NOT NULL DEFAULT 0;

-- Whose account paid, and how much money that was. A coordinator fills these in for earlier formats' rows.
ALTER TABLE ledger ADD COLUMN first_account {text} NOT NULL DEFAULT '';
ALTER TABLE request_log ADD COLUMN provider {text} NOT NULL DEFAULT '';
ALTER TABLE request_log ADD COLUMN account {text} NOT NULL DEFAULT '';
ALTER TABLE request_log ADD COLUMN cost_nanos BIGINT;
ALTER TABLE request_log ADD COLUMN cost NUMERIC(19, 9) GENERATED ALWAYS AS (cost_nanos / 1000000000.000000000) {computed};
ALTER TABLE results ADD COLUMN provider {text};
ALTER TABLE results ADD COLUMN account {text};
ALTER TABLE results ADD COLUMN cost_nanos BIGINT;
ALTER TABLE results ADD COLUMN cost NUMERIC(19, 9) GENERATED ALWAYS AS (cost_nanos / 1000000000.000000000) {computed};
ALTER TABLE windows ADD COLUMN account {text} NOT NULL DEFAULT '';
CREATE INDEX windows_by_account ON windows (account, seq);
ALTER TABLE jobs ADD COLUMN max_cost_nanos BIGINT;

-- The totals are kept for each account, and apart for calls whose credits had no price.
CREATE TEMP TABLE old_totals AS SELECT * FROM spending_by_day;
DROP TABLE spending_by_day;
CREATE TABLE spending_by_day (
    day {text} NOT NULL,
    endpoint {text} NOT NULL,
    provider {text} NOT NULL DEFAULT '',
    account {text} NOT NULL DEFAULT '',
    priced BIGINT NOT NULL DEFAULT 0,
    calls BIGINT NOT NULL,
    confirmed_micros BIGINT NOT NULL,
    confirmed_nanos BIGINT NOT NULL DEFAULT 0,
    unknown_calls BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    unknown_nanos BIGINT NOT NULL DEFAULT 0,
    below_price BIGINT NOT NULL,
    full_price BIGINT NOT NULL,
    PRIMARY KEY (day, endpoint, provider, account, priced)
);
INSERT INTO spending_by_day (day, endpoint, calls, confirmed_micros, unknown_calls, unknown_micros, below_price, full_price)
    SELECT day, endpoint, calls, confirmed_micros, unknown_calls, unknown_micros, below_price, full_price FROM old_totals;
DROP TABLE old_totals;

CREATE TEMP TABLE old_totals AS SELECT * FROM spending_by_job;
DROP TABLE spending_by_job;
CREATE TABLE spending_by_job (
    job {text} NOT NULL,
    job_id BIGINT NOT NULL,
    day {text} NOT NULL,
    endpoint {text} NOT NULL,
    provider {text} NOT NULL DEFAULT '',
    account {text} NOT NULL DEFAULT '',
    priced BIGINT NOT NULL DEFAULT 0,
    calls BIGINT NOT NULL,
    confirmed_micros BIGINT NOT NULL,
    confirmed_nanos BIGINT NOT NULL DEFAULT 0,
    unknown_calls BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    unknown_nanos BIGINT NOT NULL DEFAULT 0,
    below_price BIGINT NOT NULL,
    full_price BIGINT NOT NULL,
    PRIMARY KEY (job, job_id, day, endpoint, provider, account, priced)
);
INSERT INTO spending_by_job (job, job_id, day, endpoint, calls, confirmed_micros, unknown_calls, unknown_micros, below_price, full_price)
    SELECT job, job_id, day, endpoint, calls, confirmed_micros, unknown_calls, unknown_micros, below_price, full_price FROM old_totals;
DROP TABLE old_totals;

-- The model of a call that is priced by its usage.
ALTER TABLE request_log ADD COLUMN model {text};

-- A day's rows of `request_log` lie between these two.
CREATE TABLE log_days (
    day {text} PRIMARY KEY,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL
);
INSERT INTO log_days SELECT day, MIN(seq), MAX(seq) FROM request_log GROUP BY day;

-- Up to here every success was stored for reuse, so each is judged when it is to be served.
ALTER TABLE ledger ADD COLUMN unjudged_seq BIGINT NOT NULL DEFAULT 0;
UPDATE ledger SET unjudged_seq = last_seq;
