//! Avro's binary encoding, as far as a manifest needs it.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    /// Also an int, a length, a count and a union's branch.
    pub fn long(&mut self, value: i64) {
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
    }

    /// Also a string.
    pub fn bytes(&mut self, value: &[u8]) {
        self.long(value.len() as i64);
        self.0.extend_from_slice(value);
    }

    /// A union of null and one other type, in that order.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    /// Also a map, whose items are a key and a value.
    pub fn array<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        if !items.is_empty() {
            self.long(items.len() as i64);
            items.iter().for_each(|item| write(self, item));
        }
        self.long(0);
    }
}

/// A container file that holds `count` encoded records in one deflated block.
pub fn container(schema: &str, metadata: &[(&str, String)], count: usize, records: &[u8]) -> std::io::Result<Vec<u8>> {
    let marker = uuid::Uuid::new_v4().into_bytes();
    let mut file = Encoder(b"Obj\x01".to_vec());
    let header = [metadata, &[("avro.schema", schema.into()), ("avro.codec", "deflate".into())]].concat();
    file.array(&header, |file, (key, value)| {
        file.bytes(key.as_bytes());
        file.bytes(value.as_bytes());
    });
    file.0.extend(marker);
    let mut block = DeflateEncoder::new(Vec::new(), Compression::fast());
    block.write_all(records)?;
    file.long(count as i64);
    file.bytes(&block.finish()?);
    file.0.extend(marker);
    Ok(file.0)
}
