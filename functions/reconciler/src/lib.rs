//! Proves and repairs counters and meters against the ledger.
