//! End-to-end tests over HTTP, in one binary so that they link once.

mod billing;
mod console;
mod meter;
mod openapi;
