//! The Redis scripts of creditfleet.
