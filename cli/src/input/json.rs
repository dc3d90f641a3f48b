//! JSON Lines, and the same objects in an array or in a request's `events`.

use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{Cell, Records, Row};
use super::schema::{Schema, Use};
use crate::exit::Mistake;

pub fn is_json(text: &str) -> bool {
    match between_values(text).strip_prefix('[') {
        Some(inside) => inside.trim_start().starts_with(['{', ']']),
        None => between_values(text).starts_with('{'),
    }
}

/// Skips blanks, the commas left by cutting up an array, comment lines and Markdown fences.
fn between_values(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|character: char| character.is_whitespace() || character == ',');
        if !["#", "//", "```"].iter().any(|start| text.starts_with(start)) {
            return text;
        }
        text = text.split_once('\n').map_or("", |(_, rest)| rest);
    }
}

/// An object's members in order, repeated names included.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Members<'de>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'de>>(mut self, mut map: Map) -> Result<Self, Map::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request<'a> {
    #[serde(borrow)]
    events: Vec<&'a RawValue>,
}

pub fn read(text: &str, schema: &Schema) -> Records {
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_of = |part: &str| 1 + line_ends.partition_point(|end| *end < part.as_ptr().addr() - text.as_ptr().addr());
    let mut reader = Reader { schema, records: Records::default(), uses: HashMap::new() };
    let mut rest = between_values(text);
    while !rest.is_empty() {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        match values.next().expect("the text is not blank") {
            Ok(value) => objects_in(value).into_iter().for_each(|it| reader.add(it, line_of(it.get()))),
            Err(error) => {
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                // A line that was cut short shows as an error on the next one.
                let is_json_lines = rest.starts_with("{\"");
                let line = line_of(rest) + if is_json_lines { 0 } else { error.line().saturating_sub(1) };
                reader.records.mistakes.push(Mistake::new(line, format!("this is not JSON: {cause}")));
                let next_line = rest.split_once('\n').map_or("", |(_, rest)| rest);
                rest = if is_json_lines && next_line.starts_with('{') { next_line } else { "" };
                continue;
            }
        }
        rest = between_values(&rest[values.byte_offset()..]);
    }
    reader.records
}

fn objects_in(value: &RawValue) -> Vec<&RawValue> {
    let listed = serde_json::from_str(value.get());
    listed.or_else(|_| serde_json::from_str(value.get()).map(|it: Request| it.events)).unwrap_or_else(|_| vec![value])
}

struct Reader<'a> {
    schema: &'a Schema<'a>,
    records: Records,
    /// By an object's names, since matching them is slow and most objects have the same.
    uses: HashMap<Vec<String>, Result<Vec<Use>, String>>,
}

impl Reader<'_> {
    fn add(&mut self, object: &RawValue, line: usize) {
        match self.row(object, line) {
            Ok(row) => self.records.rows.push(row),
            Err(cause) => self.records.mistakes.push(Mistake::new(line, cause)),
        }
    }

    fn row(&mut self, object: &RawValue, line: usize) -> Result<Row, String> {
        let Members(members) = serde_json::from_str(object.get()).map_err(|_| "each record must be a JSON object")?;
        let known = self.uses.entry(members.iter().map(|(name, _)| name.clone()).collect());
        let uses = known.or_insert_with_key(|names| {
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            match &self.schema.missing(&names)[..] {
                [] => self.schema.uses(&names),
                missing => Err(format!("these fields are missing: {}", missing.join(", "))),
            }
        });
        let mut row = Row { line, cells: Vec::new() };
        for ((name, value), purpose) in members.iter().zip(uses.as_ref().map_err(String::clone)?) {
            let cell = match serde_json::from_str::<String>(value.get()) {
                Ok(text) => Cell::JsonString(text.trim().into()),
                Err(_) if value.get() == "null" => continue,
                Err(_) if value.get().parse::<f64>().is_ok() => Cell::JsonNumber(value.get().into()),
                Err(_) => Cell::Text(value.get().into()),
            };
            match purpose {
                _ if cell.text().is_empty() => {}
                Use::Field(field) => row.cells.push((field, cell)),
                Use::Unknown => self.records.leave_out(name, line, cell.text()),
                Use::Ignored => {}
            }
        }
        Ok(row)
    }
}
