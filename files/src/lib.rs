//! The files that creditfleet reads and writes: config, tasks and results.
