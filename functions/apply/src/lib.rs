//! Applies stored events, triggered by SQS.
