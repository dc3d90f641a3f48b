//! The file that says which account each customer pays for.

use std::collections::BTreeMap;
use std::path::Path;

use tallyhold_rules::{AccountId, Key};

use crate::exit::{Failure, Mistake};
use crate::input::{self, Field, Row, Schema};

pub struct Link {
    pub line: usize,
    pub customer: Key,
    pub account: AccountId,
}

pub fn read(path: &Path, provider: &str) -> Result<Vec<Link>, Failure> {
    // A field's names last as long as the command does.
    let named = ["customer", "customer_id", "id"].map(|ending| &*format!("{provider}_{ending}").leak());
    let fields = &[
        Field::required("customer", [&["customer_id"], &named[..]].concat().leak()),
        Field::required("account", &["account_id", "tallyhold_account"]),
    ];
    let input::Records { rows, mut mistakes, .. } = input::read_records(path, &Schema::new(fields))?;
    let mut links: BTreeMap<Key, Link> = BTreeMap::new();
    for row in rows {
        match link_of(&row).map(|link| (links.get(&link.customer), link)) {
            Ok((None, link)) => drop(links.insert(link.customer.clone(), link)),
            Ok((Some(first), link)) if first.account == link.account => {}
            Ok((Some(Link { line, customer, account }), _)) => {
                mistakes.push(Mistake::new(row.line, format!("line {line} gives {customer} to {account} already")));
            }
            Err(cause) => mistakes.push(Mistake::new(row.line, cause)),
        }
    }
    if !mistakes.is_empty() {
        return Err(Failure::mistakes(path, mistakes).and("nothing was imported"));
    }
    let mut links: Vec<Link> = links.into_values().collect();
    links.sort_by_key(|link| link.line);
    Ok(links)
}

fn link_of(row: &Row) -> Result<Link, String> {
    Ok(Link {
        line: row.line,
        customer: row.required("customer", input::id)?,
        account: row.required("account", input::id)?,
    })
}
