//! Reads files as people, Windows and spreadsheets save them. What is ambiguous is refused with its line.

mod json;
mod number;
mod record;
mod schema;
mod sheet;
mod time;

use std::path::Path;
use std::str::FromStr;

use tallyhold_rules::ids::BadId;

pub use self::number::{DecimalMark, amount};
pub use self::record::{Cell, Records, Row};
pub use self::schema::{Field, Schema};
pub use self::time::{Calendar, DateOrder, looks_like_time, offset};
use crate::exit::Failure;

pub fn read_text(path: &Path) -> Result<String, Failure> {
    tallyhold::text::read(path).map_err(|cause| Failure::file(path, cause))
}

/// The content decides between JSON and CSV, since a pipe has no extension.
pub fn read_records(path: &Path, schema: &Schema) -> Result<Records, Failure> {
    // Files that were joined keep their byte-order marks.
    let text = read_text(path)?.replace('\u{feff}', "");
    if text.trim().is_empty() {
        return Err(Failure::file(path, "it is empty"));
    }
    Ok(if json::is_json(&text) { json::read(&text, schema) } else { sheet::read(&text, schema) })
}

pub fn id<Id: FromStr<Err = BadId>>(cell: &Cell) -> Result<Id, String> {
    // 1001.0 in place of 1001 would be another account, or the same usage under a second key.
    if !matches!(cell, Cell::JsonString(_)) && number::looks_reformatted(cell.text()) {
        return Err("looks like an id that was reformatted as a number; export it as text, or as a JSON string".into());
    }
    cell.text().parse().map_err(|error: BadId| error.to_string())
}
