-- How many hits of a rank check could not be read.
ALTER TABLE result_details ADD COLUMN unread BIGINT;
