//! Webhooks, plans, packs and recovery.
