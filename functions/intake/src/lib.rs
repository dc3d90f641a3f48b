//! Verifies and stores provider webhooks.
