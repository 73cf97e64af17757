//! Names the characters that come along with text from a web page or a word processor, and that nobody can see there.

/// `U+00A0, a no-break space`, or `None` for an ordinary character.
pub fn described(c: char) -> Option<String> {
    let name = match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        '\u{2000}'..='\u{200a}' | '\u{205f}' | '\u{3000}' => "a typographic space",
        '\u{2018}'..='\u{201f}' => "a curly quote",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a typographic dash",
        '\u{feff}' => "a byte order mark",
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => {
            "an invisible character"
        }
        c if c.is_control() && !c.is_whitespace() => "a control character",
        _ => return None,
    };
    Some(format!("U+{:04X}, {name}", u32::from(c)))
}

/// A parser's complaint about a line, with the first such character among `suspects`, which are from that line.
pub fn explained(cause: &str, suspects: impl IntoIterator<Item = char>) -> String {
    match suspects.into_iter().find_map(described) {
        Some(found) if !cause.contains(&found) => format!("{}; this line holds {found}", cause.trim_end_matches('.')),
        _ => cause.into(),
    }
}

/// The same for all of a line of `text`, counted from 1.
pub fn explained_by_line(cause: &str, text: &str, line: usize) -> String {
    explained(cause, line.checked_sub(1).and_then(|index| text.lines().nth(index)).unwrap_or_default().chars())
}
