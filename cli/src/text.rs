//! A file's bytes as text.

use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// `-` is standard input.
pub fn read(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    match path.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    }?;
    decode(&bytes).map(|text| plain_lines(&text)).map_err(std::io::Error::other)
}

/// No byte-order mark, no DOS end-of-file mark, and `\n` for every kind of line end.
pub fn plain_lines(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let encoding = match (Encoding::for_bom(bytes), bytes) {
        (Some((encoding, _)), _) => encoding,
        (_, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..]) => {
            return Err("this is a workbook or an archive; save the sheet as CSV");
        }
        (_, [0x1f, 0x8b, ..]) => return Err("this is compressed; unpack it first"),
        (_, [1..=255, 0, 1..=255, 0, ..]) => UTF_16LE,
        (_, [0, 1..=255, 0, 1..=255, ..]) => UTF_16BE,
        _ if std::str::from_utf8(bytes).is_ok() => encoding_rs::UTF_8,
        // Ids are ASCII, so a wrong guess among the single-byte encodings changes none.
        _ => WINDOWS_1252,
    };
    let (text, _, _) = encoding.decode(bytes);
    if text.contains('\0') { Err("this is not text; save it as UTF-8") } else { Ok(text.into_owned()) }
}
