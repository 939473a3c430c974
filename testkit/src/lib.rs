//! Servers and waits for the tests of creditfleet.
