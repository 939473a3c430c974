-- A job has an id apart from its name. Rows from format 1, and those of tasks with no job, have the id 0.
CREATE TABLE jobs (
    name {text} NOT NULL,
    id BIGINT NOT NULL,
    policy {text} NOT NULL,
    series {text},
    max_credits_micros BIGINT,
    reuse {text},
    PRIMARY KEY (name, id)
);

ALTER TABLE request_log ADD COLUMN job_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN job_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE spending_by_job ADD COLUMN job_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE result_counts ADD COLUMN job_id BIGINT NOT NULL DEFAULT 0;

-- Reuse. A success has the `source` of its call, or else says whose answer it was given.
ALTER TABLE results ADD COLUMN reuse {text};
ALTER TABLE results ADD COLUMN source BIGINT;
ALTER TABLE results ADD COLUMN reused_seq BIGINT;
ALTER TABLE results ADD COLUMN reused_from {text};
ALTER TABLE results ADD COLUMN fetched_at_ms BIGINT;
ALTER TABLE results ADD COLUMN saved_micros BIGINT;
CREATE INDEX results_reused ON results (finished_at_ms) WHERE reused_seq IS NOT NULL;

-- The latest answer to each request. It takes in the results up to `ledger.indexed_seq`.
CREATE TABLE answers (
    request {seq} PRIMARY KEY,
    request_rest BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    fetched_at_ms BIGINT NOT NULL
);
ALTER TABLE ledger ADD COLUMN indexed_seq BIGINT NOT NULL DEFAULT 0;
UPDATE ledger SET indexed_seq = last_seq;

-- What only some results have: a place in a chain, a ticket, or a body that is not JSON.
CREATE TABLE result_details (
    result_seq {seq} PRIMARY KEY,
    parent {text},
    page BIGINT,
    items_before BIGINT,
    stopped {text},
    found_at BIGINT,
    found {text},
    ticket {text},
    chain {text},
    content_type {text}
);

-- The gateway finds its calls' results by their ids.
CREATE INDEX results_with_no_job ON results (substr(id, 1, 256)) WHERE job = '';

-- The keys by which programs use the gateway. `hash` is the SHA-256 of one.
CREATE TABLE fleet_keys (
    hash {text} PRIMARY KEY,
    name {text} NOT NULL,
    tags {text} NOT NULL,
    priority BIGINT NOT NULL,
    admin BIGINT NOT NULL,
    created_at_ms BIGINT NOT NULL,
    revoked_at_ms BIGINT
);
CREATE UNIQUE INDEX fleet_keys_in_force ON fleet_keys (name) WHERE revoked_at_ms IS NULL;

-- The jobs that were sent with a fleet key. `key_id` is the start of the key's hash.
CREATE TABLE job_owners (
    job_name {text} NOT NULL,
    owned_id BIGINT NOT NULL,
    key_id {text} NOT NULL,
    PRIMARY KEY (job_name, owned_id)
);
