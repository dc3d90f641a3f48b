//! Billing inbox, usage gate and meter on one ledger: the command line.
