//! Text on its way to or from a person: figures, sizes, typed files, and other people's strings.

use std::borrow::Cow;
use std::path::Path;

use crate::error::{Error, Result};

/// The largest configuration or schema file that is read.
const MAX_TYPED_FILE_BYTES: u64 = 16 << 20;

/// Whether a terminal would obey `c` instead of showing it: a control character or a direction override.
pub fn is_obeyed(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_obeyed) {
        return Cow::Borrowed(text);
    }
    let shown = |c: char| match c {
        '\t' | '\n' | '\r' => ' ',
        c if is_obeyed(c) => '?',
        c => c,
    };
    text.chars().map(shown).collect()
}

/// Quotes a word so that a shell reads it back unchanged.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c)) {
        return Cow::Borrowed(word);
    }
    Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
}

/// `1234567` as `1,234,567`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 object`, `2 objects`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    let (mut amount, mut unit) = (bytes as f64, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        if amount >= 1024.0 {
            (amount, unit) = (amount / 1024.0, larger);
        }
    }
    if unit == "B" { format!("{bytes} B") } else { format!("{amount:.1} {unit}") }
}

/// Reads `512MiB`, `1.5 GB` or `4096`. As in Iceberg's and Spark's settings, every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_lowercase();
    let (digits, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| unit.strip_prefix(prefix).is_some_and(|rest| matches!(rest, "" | "b" | "ib")));
    match (digits.trim().parse::<f64>(), power) {
        (Ok(amount), Some(power)) if amount > 0.0 => Ok((amount * 1024f64.powi(power as i32)).ceil() as u64),
        _ => Err(format!("`{text}` is not a size such as 512MiB")),
    }
}

/// Reads `10m`, `120h` or `5d`, as whole seconds.
pub fn parse_seconds(text: &str) -> Result<u64, String> {
    humantime::parse_duration(text.trim())
        .map(|duration| duration.as_secs())
        .map_err(|_| format!("`{text}` is not a duration such as 10m, 120h or 5d"))
}

/// `5d` or `1h 30m`, as [`parse_seconds`] reads it.
pub fn duration(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.iter().filter(|(amount, _)| *amount > 0).map(|(amount, unit)| format!("{amount}{unit}"));
    if seconds == 0 { "0s".into() } else { shown.collect::<Vec<_>>().join(" ") }
}

pub fn moment(at: chrono::DateTime<chrono::Utc>) -> String {
    at.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// The first few of `items`, and how many more there are.
pub fn some_of<T: AsRef<str>>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let first = items.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(SHOWN) {
        0 => first,
        more => format!("{first} and {} more", count(more as u64)),
    }
}

pub fn read_typed_file(path: &Path) -> Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_TYPED_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io(path.display(), cause))?;
    decode_typed(&bytes).map_err(|error| error.about(path.display()))
}

/// The line, counted from 1, of the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub fn check_typed_size(bytes: u64) -> Result<()> {
    if bytes > MAX_TYPED_FILE_BYTES {
        return Err(Error::refused(format!("the file is larger than {}", size(MAX_TYPED_FILE_BYTES)))
            .hint("Check that it is the right file."));
    }
    Ok(())
}

/// Decodes a file as editors save it: UTF-8, or UTF-16 that has a byte order mark, with any line ending.
pub fn decode_typed(bytes: &[u8]) -> Result<String> {
    check_typed_size(bytes.len() as u64)?;
    // What cannot be decoded becomes a NUL, which no text holds either.
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        char::decode_utf16(rest.as_chunks().0.iter().map(|&pair| unit(pair))).map(|c| c.unwrap_or('\0')).collect()
    };
    let text: String = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => bytes
            .utf8_chunks()
            .flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\0" }])
            .collect(),
    };
    // Windows' `copy` ends a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n");
    match text.find('\0') {
        Some(at) => Err(Error::refused(format!("the file is not UTF-8 text, at line {}", line_at(&text, at)))
            .hint("Save it as UTF-8.")),
        None => Ok(text),
    }
}

#[test]
fn a_duration_reads_back() {
    for (seconds, shown) in [(0, "0s"), (5400, "1h 30m"), (432_000, "5d"), (400 * 86_400 + 1, "400d 1s")] {
        assert_eq!((duration(seconds).as_str(), parse_seconds(shown)), (shown, Ok(seconds)));
    }
}
