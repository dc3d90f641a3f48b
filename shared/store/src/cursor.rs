//! Pages and their cursors.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::StoreError;

const MAX_CURSOR_CHARS: usize = 1_024;

#[derive(Clone, Debug)]
pub struct PageRequest {
    pub limit: usize,
    pub cursor: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

impl PageRequest {
    pub fn first(limit: usize) -> PageRequest {
        PageRequest { limit, cursor: None }
    }

    /// The sort key that the last page ended on. A cursor holds no partition key, so it cannot reach another
    /// account; `list` only lets a cursor from another list be refused instead of misread.
    pub(crate) fn position(&self, list: &str) -> Result<Option<String>, StoreError> {
        let decode = |cursor: &String| {
            let bytes = URL_SAFE_NO_PAD.decode(cursor).ok().filter(|_| cursor.len() <= MAX_CURSOR_CHARS)?;
            let text = String::from_utf8(bytes).ok()?;
            let sort = text.strip_prefix(&tag(list))?;
            (!sort.is_empty() && sort.bytes().all(|byte| byte.is_ascii_graphic())).then(|| sort.to_owned())
        };
        self.cursor.as_ref().map(|cursor| decode(cursor).ok_or(StoreError::BadCursor)).transpose()
    }
}

pub(crate) fn cursor_at(list: &str, sort: &str) -> String {
    URL_SAFE_NO_PAD.encode(tag(list) + sort)
}

fn tag(list: &str) -> String {
    format!("{:08x}", crc32fast::hash(list.as_bytes()))
}
