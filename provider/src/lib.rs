//! The HTTP client that creditfleet calls providers with.
