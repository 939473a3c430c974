//! The creditfleet coordinator: intake, admission, rate, ledger and alerts.
