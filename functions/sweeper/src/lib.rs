//! Ends lapsed holds and queues due events.
