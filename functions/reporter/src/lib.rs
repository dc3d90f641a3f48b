//! Reports usage to the provider's meters.
