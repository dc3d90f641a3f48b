//! Embedded DynamoDB, a local queue, stand-in providers and faults, for dev and tests.
