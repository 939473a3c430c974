//! The creditfleet worker: claim, call, settle.
