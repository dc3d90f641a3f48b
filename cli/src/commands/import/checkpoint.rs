//! Where an unfinished import stands.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::map::Link;
use crate::exit::Failure;
use crate::output;

#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    stack: String,
    /// `None` from a release that imported from only one.
    provider: Option<String>,
    /// A hash of the links, since other links would place the earlier pages differently.
    map: u64,
    pub cursor: Option<String>,
    pub imported: usize,
    pub unplaced: Vec<Value>,
}

impl Checkpoint {
    /// The saved checkpoint if it is of the same import, and else a fresh one.
    pub fn load(
        path: &Path,
        stack: &str,
        provider: &str,
        links: &[Link],
        restart: bool,
    ) -> Result<Checkpoint, Failure> {
        let mut hasher = DefaultHasher::new();
        links.iter().for_each(|link| (link.customer.as_str(), link.account.as_str()).hash(&mut hasher));
        let fresh = Checkpoint {
            stack: stack.into(),
            provider: Some(provider.into()),
            map: hasher.finish(),
            ..Checkpoint::default()
        };
        // Read even for a restart, so that some other file of this name is never replaced.
        let saved: Checkpoint = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(fresh),
            Err(error) => return Err(Failure::file(path, error)),
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map_err(|_| Failure::file(path, "this is not a checkpoint; name another file with --checkpoint"))?,
        };
        let is_same_import = saved.stack == fresh.stack
            && saved.map == fresh.map
            && saved.provider.as_ref().is_none_or(|it| it == provider);
        if !is_same_import && !restart {
            output::note("the checkpoint is of another stack, provider or map, so the import starts over");
        }
        Ok(if is_same_import && !restart { saved } else { fresh })
    }

    /// Replaces the file in one step, so that a kill leaves the old checkpoint or the new one.
    pub fn save(&self, path: &Path) -> Result<(), Failure> {
        let mut draft = output::Draft::of(path)?;
        draft.append(&output::json_line(self))?;
        draft.publish()
    }

    pub fn remove(path: &Path) -> Result<(), Failure> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Failure::file(path, error)),
            _ => Ok(()),
        }
    }
}
