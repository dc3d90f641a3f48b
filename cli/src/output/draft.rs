//! A file that appears whole or not at all.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::exit::Failure;

pub struct Draft<'a> {
    path: &'a Path,
    file: NamedTempFile,
}

impl Draft<'_> {
    pub fn of(path: &Path) -> Result<Draft<'_>, Failure> {
        // Publishing renames over the path, which must not replace a device or a pipe.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Failure::file(path, "this is not a regular file"));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made by hand so that it gets the usual permissions, not a temporary file's.
        let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        Ok(Draft { path, file: file.map_err(|error| Failure::file(path, error))? })
    }

    pub fn append(&mut self, text: &str) -> Result<(), Failure> {
        self.file.write_all(text.as_bytes()).map_err(|error| Failure::file(self.path, error))
    }

    pub fn publish(self) -> Result<(), Failure> {
        self.file.persist(self.path).map(drop).map_err(|error| Failure::file(self.path, error.error))
    }
}
