//! End-to-end tests, the simulator and benchmarks.
