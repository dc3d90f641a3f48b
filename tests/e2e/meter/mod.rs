//! Usage, reports and reconciliation.
