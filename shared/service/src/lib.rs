//! Tallyhold's use cases: load, decide, commit.
