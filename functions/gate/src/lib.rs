//! Accounts, holds, spends, grants and usage.
