//! End-to-end tests over HTTP, in one binary so that they link once.

mod access;
mod billing;
mod conformance;
mod console;
mod erasing;
mod gate;
mod guards;
mod history;
mod meter;
mod openapi;
mod outbox;
mod paddle;
mod parsers;
mod pricing;
mod releases;
mod reports;
mod restore;
mod simulation;
mod stored_format;
mod structure;
