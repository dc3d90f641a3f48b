//! End-to-end tests, the simulator and benchmarks.

pub mod client;
pub mod stack;
