//! Splits an Avro container file into its header and its blocks.
//!
//! arrow-avro's own reader takes a file that is cut short for a complete one, does not check the sync markers, and
//! allocates whatever length a block claims. So it only gets blocks that were checked and decompressed here.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use crate::error::Result;
use crate::format::{corrupt, stream_error, unsupported, varint};
use crate::model::text::size;
use crate::table::avro::{AvroEncoder, MAGIC};

const MAX_HEADER_BYTES: u64 = 16 << 20;
/// The limit on a block, both as it is stored and once it is decompressed.
const MAX_BLOCK_BYTES: u64 = 128 << 20;

pub struct ContainerReader<R> {
    input: R,
    metadata: HashMap<Vec<u8>, Vec<u8>>,
    marker: [u8; 16],
}

pub struct AvroBlock {
    pub rows: u64,
    pub bytes: Vec<u8>,
}

impl<R: BufRead> ContainerReader<R> {
    pub fn open(mut input: R) -> Result<Self> {
        if !input.fill_buf().map_err(stream_error)?.starts_with(MAGIC) {
            return Err(corrupt("it does not begin as an Avro file does"));
        }
        input.consume(MAGIC.len());
        let mut header = input.take(MAX_HEADER_BYTES);
        let mut metadata = HashMap::new();
        while let count = long(&mut header)?
            && count != 0
        {
            // A negative count is followed by the size of the entries.
            if count < 0 {
                long(&mut header)?;
            }
            for _ in 0..count.unsigned_abs() {
                metadata.insert(bytes(&mut header)?, bytes(&mut header)?);
            }
        }
        let mut marker = [0; 16];
        header.read_exact(&mut marker).map_err(stream_error)?;
        Ok(Self { input: header.into_inner(), metadata, marker })
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.metadata.get(key.as_bytes())?).ok()
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.input.fill_buf().map_err(stream_error)?.is_empty())
    }

    pub fn next_block(&mut self) -> Result<Option<AvroBlock>> {
        if self.is_at_end()? {
            return Ok(None);
        }
        let rows =
            long(&mut self.input)?.try_into().map_err(|_| corrupt("a block claims a negative number of rows"))?;
        let bytes = bytes(&mut self.input)?;
        let mut marker = [0; 16];
        self.input.read_exact(&mut marker).map_err(stream_error)?;
        if marker != self.marker {
            return Err(corrupt("a block does not end with the file's sync marker"));
        }
        Ok(Some(AvroBlock { rows, bytes }))
    }
}

fn long(input: &mut impl Read) -> Result<i64> {
    let mut byte = [0];
    let zigzag = varint::read(|| input.read_exact(&mut byte).map(|()| byte[0])).map_err(stream_error)?;
    zigzag.map(varint::from_zigzag).ok_or_else(|| corrupt("a number is longer than ten bytes"))
}

fn bytes(input: &mut impl Read) -> Result<Vec<u8>> {
    let length = u64::try_from(long(input)?).map_err(|_| corrupt("a length is negative"))?;
    let mut bytes = Vec::new();
    append_limited(input.take(length), &mut bytes)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(corrupt("it is cut short")) }
}

fn append_limited(input: impl Read, to: &mut Vec<u8>) -> Result<()> {
    let length = input.take(MAX_BLOCK_BYTES + 1).read_to_end(to).map_err(stream_error)?;
    check_block_size(length)
}

fn check_block_size(length: usize) -> Result<()> {
    if length as u64 > MAX_BLOCK_BYTES {
        return Err(unsupported(format!("a block is larger than the limit of {}", size(MAX_BLOCK_BYTES))));
    }
    Ok(())
}

impl AvroBlock {
    /// Appends the block's records to `records`. `codec` is the header's `avro.codec`.
    pub fn decompress(&self, codec: &str, records: &mut Vec<u8>) -> Result<()> {
        let bytes = &self.bytes[..];
        match codec {
            "null" => append_limited(bytes, records),
            "deflate" => append_limited(flate2::bufread::DeflateDecoder::new(bytes), records),
            "bzip2" => append_limited(bzip2::bufread::BzDecoder::new(bytes), records),
            "xz" => append_limited(liblzma::bufread::XzDecoder::new(bytes), records),
            "zstandard" => append_limited(zstd::Decoder::with_buffer(bytes).map_err(corrupt)?, records),
            "snappy" => {
                let (block, checksum) = bytes.split_last_chunk().ok_or_else(|| corrupt("a block has no checksum"))?;
                check_block_size(snap::raw::decompress_len(block).map_err(corrupt)?)?;
                let plain = snap::raw::Decoder::new().decompress_vec(block).map_err(corrupt)?;
                let mut crc = flate2::Crc::new();
                crc.update(&plain);
                if crc.sum() != u32::from_be_bytes(*checksum) {
                    return Err(corrupt("a block's checksum is wrong"));
                }
                append_limited(&plain[..], records)
            }
            other => Err(unsupported(format!("the object is compressed with {other}, which hiberg cannot read"))),
        }
    }
}

/// An uncompressed container of `records`. Its one block claims to be endless, so a reader decodes until the bytes end.
pub fn plain_container<'a>(schema: &str, records: &'a [u8]) -> impl BufRead + use<'a> {
    const MARKER: &[u8] = &[0; 16];
    let mut start = AvroEncoder(MAGIC.to_vec());
    start.array(&["avro.schema"], |header, key| {
        header.bytes(key.as_bytes());
        header.bytes(schema.as_bytes());
    });
    start.0.extend(MARKER);
    start.long(i64::MAX);
    start.long(records.len() as i64);
    std::io::Cursor::new(start.0).chain(records).chain(MARKER)
}
