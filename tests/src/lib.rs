//! End-to-end tests, the simulator and benchmarks.

pub mod bench;
pub mod client;
pub mod instance;
pub mod sim;
pub mod stack;
