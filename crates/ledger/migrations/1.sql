-- Words in braces stand for what SQLite and Postgres spell differently.

-- One row, which every writer updates first and so locks.
CREATE TABLE ledger (
    id {text} NOT NULL,
    format BIGINT NOT NULL,
    last_seq BIGINT NOT NULL
);

CREATE TABLE cursors (
    epoch {text} PRIMARY KEY,
    journal {text} NOT NULL,
    results {text} NOT NULL
);

CREATE TABLE request_log (
    seq {seq} PRIMARY KEY,
    call_id {text} NOT NULL,
    task_id {text} NOT NULL,
    job {text} NOT NULL,
    endpoint {text} NOT NULL,
    attempt BIGINT NOT NULL,
    outcome {text} NOT NULL,
    http_status BIGINT,
    credits_charged NUMERIC(19, 6) GENERATED ALWAYS AS (charged_micros / 1000000.000000) STORED,
    charged_micros BIGINT,
    price_micros BIGINT NOT NULL,
    request_id {text},
    tags {text},
    sent_at_ms BIGINT NOT NULL,
    day {text} NOT NULL,
    latency_ms BIGINT NOT NULL,
    late BIGINT NOT NULL
);
CREATE INDEX request_log_lost ON request_log (call_id) WHERE outcome = 'lost';

CREATE TABLE results (
    seq {seq} PRIMARY KEY,
    id {text} NOT NULL,
    job {text} NOT NULL,
    endpoint {text} NOT NULL,
    priority BIGINT NOT NULL,
    status {text} NOT NULL,
    reason {text},
    detail {text},
    attempts BIGINT NOT NULL,
    http_status BIGINT,
    charged_micros BIGINT,
    total_micros BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    request_id {text},
    finished_at_ms BIGINT NOT NULL,
    replay BIGINT,
    superseded BIGINT NOT NULL DEFAULT 0,
    tags {text},
    tags_as_written {text},
    payload {text} NOT NULL
);
CREATE INDEX results_by_job ON results (job, seq);
-- A rejected task's id may be longer than a Postgres index entry can be.
CREATE INDEX results_replayable ON results (job, substr(id, 1, 256))
    WHERE status <> 'succeeded' AND superseded = 0;

-- Apart from results, so that scans skip them and expiry frees whole pages.
CREATE TABLE bodies (
    seq {seq} PRIMARY KEY,
    finished_at_ms BIGINT NOT NULL,
    body {bytes} NOT NULL
);
CREATE INDEX bodies_by_age ON bodies (finished_at_ms);

CREATE TABLE windows (
    seq {seq} PRIMARY KEY,
    closed_at_ms BIGINT NOT NULL,
    balance_micros BIGINT,
    confirmed_micros BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    reconciled_micros BIGINT NOT NULL,
    assumed_micros BIGINT NOT NULL,
    unexplained_micros BIGINT NOT NULL,
    note {text},
    logged_unknown_micros BIGINT NOT NULL
);

CREATE TABLE events (
    seq {seq} PRIMARY KEY,
    at_ms BIGINT NOT NULL,
    kind {text} NOT NULL,
    job {text} NOT NULL,
    text {text} NOT NULL
);

CREATE TABLE spending_by_day (
    day {text} NOT NULL,
    endpoint {text} NOT NULL,
    calls BIGINT NOT NULL,
    confirmed_micros BIGINT NOT NULL,
    unknown_calls BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    below_price BIGINT NOT NULL,
    full_price BIGINT NOT NULL,
    PRIMARY KEY (day, endpoint)
);

CREATE TABLE spending_by_job (
    job {text} NOT NULL,
    day {text} NOT NULL,
    endpoint {text} NOT NULL,
    calls BIGINT NOT NULL,
    confirmed_micros BIGINT NOT NULL,
    unknown_calls BIGINT NOT NULL,
    unknown_micros BIGINT NOT NULL,
    below_price BIGINT NOT NULL,
    full_price BIGINT NOT NULL,
    PRIMARY KEY (job, day, endpoint)
);

CREATE TABLE result_counts (
    job {text} NOT NULL,
    endpoint {text} NOT NULL,
    status {text} NOT NULL,
    reason {text} NOT NULL,
    tasks BIGINT NOT NULL,
    last_replay BIGINT NOT NULL,
    detail {text},
    PRIMARY KEY (job, endpoint, status, reason)
);
CREATE INDEX result_counts_failed ON result_counts (tasks) WHERE status = 'failed';
