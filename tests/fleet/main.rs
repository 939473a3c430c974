//! The binary as users run it, against real servers and the sandbox.

mod agency;
mod allowances;
mod budgets;
mod commands;
mod connections;
mod containment;
mod dashboard;
mod examples;
mod faults;
mod gateway;
mod identity;
mod oversized;
mod pages;
mod privacy;
mod profiles;
mod ranks;
mod reuse;
mod runs;
mod sheets;
mod support;
mod tickets;
mod topologies;
mod upgrade;
mod usage;
mod watching;
