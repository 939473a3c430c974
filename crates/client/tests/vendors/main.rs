//! The client and the profiles, over HTTP on loopback. The replies are made up in each vendor's
//! documented shape; no test calls a vendor.

mod batches;
mod builtin;
mod encodings;
mod flaws;
mod headers;
mod manual;
mod mock;
mod models;
mod network;
mod requests;
mod secrecy;
mod tickets;
