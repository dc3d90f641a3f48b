//! What a run measured.

use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
pub struct Report {
    /// Whether Tallyhold's side gave the right answer.
    pub is_right: bool,
    pub naive: Outcome,
    pub tallyhold: Outcome,
    /// The run's other measurements, by name.
    pub figures: Value,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub figure: i64,
    /// Reads on from the figure.
    pub meaning: String,
}

#[derive(Serialize)]
pub struct Step {
    pub step: String,
    pub naive: String,
    pub tallyhold: String,
}
