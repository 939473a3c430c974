//! The real scripts on a real Redis, with a clock that the tests move.

mod bucket;
mod interleavings;
mod model;
mod order;
mod rig;
mod sessions;
