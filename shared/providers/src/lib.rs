//! Tallyhold's Stripe and Kinde adapters.
