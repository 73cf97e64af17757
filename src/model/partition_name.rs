//! A source partition's name, such as `day=2024-01-01/region=eu`.
//!
//! The name holds the catalog's values exactly as they are spelled, so it both identifies a partition
//! and gives its values back. An unpartitioned table has one partition, whose name is empty.

use std::fmt::Write;

/// The value with which Hive spells null.
pub const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

pub fn join<K: AsRef<str>, V: AsRef<str>>(keys: &[K], values: &[V]) -> String {
    let pairs =
        keys.iter().zip(values).map(|(key, value)| format!("{}={}", escape(key.as_ref()), escape(value.as_ref())));
    pairs.collect::<Vec<_>>().join("/")
}

pub fn values(name: &str) -> Vec<String> {
    name.split('/').filter_map(|pair| pair.split_once('=')).map(|(_, value)| unescape(value)).collect()
}

/// The name as an operator reads it.
pub fn shown(name: &str) -> &str {
    if name.is_empty() { "(unpartitioned)" } else { name }
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || matches!(c, '%' | '/' | '=') {
            let _ = write!(escaped, "%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Undoes Hive's `%XX` escapes. A `%` that begins none, and a `+`, stay as they are.
pub fn unescape(text: &str) -> String {
    let bytes = text.as_bytes();
    let digit = |at: usize| bytes.get(at).and_then(|&byte| char::from(byte).to_digit(16));
    let (mut plain, mut at) = (Vec::with_capacity(bytes.len()), 0);
    while let Some(&byte) = bytes.get(at) {
        match (byte, digit(at + 1), digit(at + 2)) {
            (b'%', Some(high), Some(low)) => {
                plain.push((high * 16 + low) as u8);
                at += 3;
            }
            _ => {
                plain.push(byte);
                at += 1;
            }
        }
    }
    String::from_utf8(plain).unwrap_or_else(|_| text.to_owned())
}
