//! A sheet comes back as it went in.
