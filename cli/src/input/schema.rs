//! Matches a file's column names to the fields that a command wants.

use similar::TextDiff;

pub struct Field {
    pub name: &'static str,
    aliases: &'static [&'static str],
    pub(super) is_required: bool,
}

impl Field {
    pub const fn required(name: &'static str, aliases: &'static [&'static str]) -> Field {
        Field { name, aliases, is_required: true }
    }

    pub const fn optional(name: &'static str, aliases: &'static [&'static str]) -> Field {
        Field { name, aliases, is_required: false }
    }
}

pub struct Schema<'a> {
    pub fields: &'a [Field],
    /// Fields, with the column that the user named for each.
    pub renamed: &'a [(&'static str, String)],
    pub ignored: &'a [String],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Field(&'static str),
    Ignored,
    Unknown,
}

/// "Account ID", "account_id" and "accountId" are one name.
fn plain(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Schema<'a> {
    pub fn new(fields: &'a [Field]) -> Schema<'a> {
        Schema { fields, renamed: &[], ignored: &[] }
    }

    /// The columns that could be `field`: the one that the user named, else its own name, else its aliases.
    fn candidates(&self, field: &Field, names: &[String]) -> Vec<usize> {
        let named = |wanted: &[&str]| -> Vec<usize> {
            let is_wanted = |name: &String| wanted.iter().any(|it| plain(it) == *name) && !self.is_ignored(name);
            (0..names.len()).filter(|column| is_wanted(&names[*column])).collect()
        };
        if let Some((_, name)) = self.renamed.iter().find(|(renamed, _)| *renamed == field.name) {
            return named(&[name]);
        }
        let is_free = |column: &usize| self.renamed.iter().all(|(_, name)| plain(name) != names[*column]);
        let free = |wanted: &[&str]| named(wanted).into_iter().filter(is_free).collect::<Vec<_>>();
        Some(free(&[field.name])).filter(|own| !own.is_empty()).unwrap_or_else(|| free(field.aliases))
    }

    fn is_ignored(&self, plain_name: &str) -> bool {
        self.ignored.iter().any(|ignored| plain(ignored) == plain_name)
    }

    /// The required and renamed fields that none of `names` gives.
    pub(super) fn missing(&self, names: &[&str]) -> Vec<&str> {
        let names: Vec<String> = names.iter().map(|name| plain(name)).collect();
        let absent = self.fields.iter().filter(|field| self.candidates(field, &names).is_empty());
        let expected = absent.filter_map(|field| {
            let renamed = self.renamed.iter().find(|(renamed, _)| *renamed == field.name);
            renamed.map(|(_, name)| name.as_str()).or(field.is_required.then_some(field.name))
        });
        expected.collect()
    }

    /// What each column is for.
    pub(super) fn uses(&self, names: &[&str]) -> Result<Vec<Use>, String> {
        let plain_names: Vec<String> = names.iter().map(|name| plain(name)).collect();
        let mut uses: Vec<Use> =
            plain_names.iter().map(|name| if self.is_ignored(name) { Use::Ignored } else { Use::Unknown }).collect();
        for field in self.fields {
            match self.candidates(field, &plain_names)[..] {
                [] => {}
                [column] => uses[column] = Use::Field(field.name),
                [one, other, ..] => {
                    let (one, other) = (names[one], names[other]);
                    return Err(format!("both {one:?} and {other:?} could be {}; keep one of them", field.name));
                }
            }
        }
        // A misspelt optional column must not be dropped: losing `billable` would bill a customer twice.
        for field in self.fields.iter().filter(|it| !it.is_required && !uses.contains(&Use::Field(it.name))) {
            let is_near =
                |column: &usize| uses[*column] == Use::Unknown && resembles(&plain_names[*column], field.name);
            if let Some(name) = (0..names.len()).find(is_near).map(|column| names[column]) {
                let field = field.name;
                return Err(format!("is {name:?} {field}? Use --column {field}={name:?} or --ignore-column {name:?}"));
            }
        }
        Ok(uses)
    }
}

fn resembles(name: &str, field: &str) -> bool {
    field.len() > 2 && (name.contains(field) || TextDiff::from_chars(name, field).ratio() >= 0.7)
}
