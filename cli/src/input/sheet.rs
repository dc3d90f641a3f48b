//! CSV, with any usual separator and whatever stands above its header.

use super::record::{Cell, Records, Row};
use super::schema::{Schema, Use};
use crate::exit::Mistake;

const SEPARATORS: [u8; 4] = *b",;\t|";
const LINES_ABOVE_HEADER: usize = 50;
/// What databases write for no value. A spreadsheet's #N/A is a failed lookup, so it is not one of them.
const NULLS: [&str; 3] = ["NULL", "null", "\\N"];

struct Header {
    line: usize,
    /// Where the next line starts.
    end: usize,
    separator: u8,
    names: Vec<String>,
}

pub fn read(text: &str, schema: &Schema) -> Records {
    let header = match find_header(text, schema) {
        Ok(header) => header,
        Err(mistake) => return Records::refused(vec![mistake]),
    };
    let uses = match schema.uses(&borrowed(&header.names)) {
        Ok(uses) => uses,
        Err(cause) => return Records::refused(vec![Mistake::new(header.line, cause)]),
    };
    let mut lines = split(&text[header.end..], header.separator, header.line + 1);
    lines.retain(|(_, cells)| !is_decoration(cells, &header.names));
    let narrowest = lines.iter().map(|(_, cells)| cells.len()).min().unwrap_or_default().max(uses.len());
    let mut records = Records::default();
    for (line, cells) in lines {
        // An unquoted 1,000 makes a row wider than the rest, even when it only pushes out an empty cell.
        if cells.len() > narrowest || cells.iter().skip(uses.len()).any(|cell| !cell.is_empty()) {
            let (found, named, separator) = (cells.len(), uses.len(), header.separator as char);
            let cause = format!("{found} cells under {named} columns; put quotes around a value with {separator:?}");
            records.mistakes.push(Mistake::new(line, cause));
            continue;
        }
        let mut row = Row { line, cells: Vec::new() };
        for ((cell, purpose), name) in cells.into_iter().zip(&uses).zip(&header.names) {
            match purpose {
                _ if cell.is_empty() || NULLS.contains(&cell.as_str()) => {}
                Use::Field(field) => row.cells.push((field, Cell::Text(cell))),
                Use::Unknown => records.leave_out(name, header.line, &cell),
                Use::Ignored => {}
            }
        }
        records.rows.push(row);
    }
    records
}

fn borrowed(cells: &[String]) -> Vec<&str> {
    cells.iter().map(String::as_str).collect()
}

/// The first line that names every required field. Each is split by itself, so a title's stray quote does no harm.
fn find_header(text: &str, schema: &Schema) -> Result<Header, Mistake> {
    let (mut end, mut nearest) = (0, (1, schema.missing(&[])));
    for (line, content) in (1..).zip(text.split_inclusive('\n')).take(LINES_ABOVE_HEADER) {
        end += content.len();
        for separator in SEPARATORS {
            let names = split(content, separator, line).pop().map(|(_, cells)| cells).unwrap_or_default();
            let missing = schema.missing(&borrowed(&names));
            if missing.is_empty() {
                return Ok(Header { line, end, separator, names });
            }
            if missing.len() < nearest.1.len() {
                nearest = (line, missing);
            }
        }
    }
    let (line, missing) = nearest;
    Err(Mistake::new(
        line,
        format!("a header row must name the columns, and these are missing: {}", missing.join(", ")),
    ))
}

/// Each record's line and trimmed cells. A quoted cell may follow spaces, which the `csv` crate does not allow.
fn split(text: &str, separator: u8, first_line: usize) -> Vec<(usize, Vec<String>)> {
    let (mut records, mut cells) = (Vec::new(), Vec::new());
    let (mut rest, mut line, mut record_line) = (text, first_line, first_line);
    loop {
        let (cell, after) = next_cell(rest, separator as char);
        line += cell.matches('\n').count();
        cells.push(cell.trim_matches(is_blank).to_owned());
        if !after.starts_with(separator as char) {
            line += 1;
            records.push((record_line, std::mem::take(&mut cells)));
            record_line = line;
            if after.len() <= 1 {
                return records;
            }
        }
        rest = &after[1..];
    }
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{200b}'
}

/// A cell, and the text from the separator or line end after it.
fn next_cell(text: &str, separator: char) -> (String, &str) {
    let is_end = |character: char| character == separator || character == '\n';
    let is_padding = |character: char| is_blank(character) && !is_end(character);
    let start = text.trim_start_matches(is_padding);
    // Excel's ="007" keeps leading zeros.
    if let Some(inside) = start.strip_prefix('"').or_else(|| start.strip_prefix("=\"")) {
        let mut from = 0;
        while let Some(quote) = inside[from..].find('"').map(|found| from + found) {
            if inside[quote + 1..].starts_with('"') {
                from = quote + 2;
                continue;
            }
            let after = inside[quote + 1..].trim_start_matches(is_padding);
            if after.is_empty() || after.starts_with(is_end) {
                return (inside[..quote].replace("\"\"", "\""), after);
            }
            break;
        }
    }
    // A quote that is never closed stays in its cell, and swallows no later rows.
    let (cell, after) = text.split_at(text.find(is_end).unwrap_or(text.len()));
    (cell.into(), after)
}

/// A blank row, a comment, a repeated header or a row of totals.
fn is_decoration(cells: &[String], header: &[String]) -> bool {
    let filled: Vec<&String> = cells.iter().filter(|cell| !cell.is_empty()).collect();
    let Some(first) = filled.first() else { return true };
    let is_comment = (filled.len() == 1 && (first.starts_with('#') || first.starts_with("```")))
        || (first.starts_with("# ") && cells.len() < header.len());
    let is_total = ["total", "totals", "grand total", "sum"]
        .contains(&first.trim_end_matches(':').to_lowercase().as_str())
        && filled[1..].iter().all(|cell| !cell.contains(char::is_alphabetic));
    is_comment || is_total || cells == header
}
