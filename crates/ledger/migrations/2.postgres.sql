-- The totals are kept for each job id.
ALTER TABLE spending_by_job DROP CONSTRAINT spending_by_job_pkey, ADD PRIMARY KEY (job, job_id, day, endpoint);
ALTER TABLE result_counts DROP CONSTRAINT result_counts_pkey, ADD PRIMARY KEY (job, job_id, endpoint, status, reason);
