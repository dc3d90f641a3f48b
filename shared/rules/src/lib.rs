//! Tallyhold's decisions as pure functions.
