//! Keeps other people's text from steering the terminal.

/// Control characters, and those that reorder or hide the text around them.
fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn replace(text: &str, escaped: impl Fn(char) -> Option<String>) -> String {
    let mut result = String::with_capacity(text.len());
    for character in text.chars() {
        match steers(character).then(|| escaped(character)).flatten() {
            Some(escape) => result.push_str(&escape),
            None => result.push(character),
        }
    }
    result
}

/// The text on one line.
pub fn printable(text: &str) -> String {
    replace(text, |character| Some(character.escape_default().to_string()))
}

/// The text with its line ends and tabs kept.
pub fn printable_lines(text: &str) -> String {
    let is_layout = |character| matches!(character, '\n' | '\t');
    replace(&text.replace("\r\n", "\n"), |it| (!is_layout(it)).then(|| it.escape_default().to_string()))
}

/// The same JSON. serde escapes only the characters below a space.
pub fn in_json(json: &str) -> String {
    replace(json, |character| (character > ' ').then(|| format!("\\u{:04x}", character as u32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_and_ordinary_text_is_kept() {
        assert_eq!(printable("é\u{1b}[2J\n\u{9b}\u{202e}日"), r"é\u{1b}[2J\n\u{9b}\u{202e}日");
        assert_eq!(printable_lines("a\r\n\tb\rc"), "a\n\tb\\rc");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let text = "\u{1b}\u{7f}\u{9b}\u{202e}";
        let json = in_json(&serde_json::to_string(text).unwrap());
        assert!(json.is_ascii() && !json.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
