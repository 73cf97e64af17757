//! A data file's bytes where a decoder can take a page at a time: in memory if it is small, and otherwise on disk.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::PageIterator;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use super::Rows;
use crate::error::{Error, Result};
use crate::footer::{Footer, Footers, chunk_range};
use crate::model::Object;
use crate::rewrite::pages::OneChunk;
use crate::rewrite::spill::{ReadAt, spill_error, spill_file};
use crate::store::location::Place;

pub enum Source {
    Memory(Bytes),
    Disk(Arc<File>, u64),
}

impl Rows {
    pub(super) async fn fetch(self: Arc<Self>, object: Object) -> Result<(Footer, Source)> {
        let (footers, step) = (Footers::default(), (self.memory / 32).min(16 << 20));
        if object.size <= step {
            let bytes = self.store.read(&object, 0..object.size).await?;
            return Ok((footers.parse(&bytes, &object)?, Source::Memory(bytes)));
        }
        let (footer, _) = footers.fetch(&self.store, &object, false).await?;
        if let Place::Disk(path) = Place::of(&object.uri)? {
            let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
            return Ok((footer, Source::Disk(file.into(), object.size)));
        }
        let file = Arc::new(spill_file(&self.spill_folder)?);
        for start in (0..object.size).step_by(step as usize) {
            let (bytes, file) = (self.store.read(&object, start..object.size.min(start + step)).await?, file.clone());
            tokio::task::spawn_blocking(move || file.write_all_at(&bytes, start)).await?.map_err(spill_error)?;
        }
        Ok((footer, Source::Disk(file, object.size)))
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(_, length) => *length,
        }
    }
}

impl ChunkReader for Source {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(bytes.slice(bytes.len().min(start as usize)..).reader()),
            Self::Disk(file, _) => Box::new(BufReader::new(ReadAt(file.clone(), start))),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self {
            _ if start.saturating_add(length as u64) > self.len() => {
                Err(ParquetError::EOF("a page runs past the end".into()))
            }
            Self::Memory(bytes) => Ok(bytes.slice(start as usize..start as usize + length)),
            Self::Disk(file, _) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start)?;
                Ok(bytes.into())
            }
        }
    }
}

/// One top-level column of one row group.
pub struct Column<'a> {
    pub footer: &'a Footer,
    pub source: &'a Arc<Source>,
    pub group: usize,
    pub first_leaf: usize,
}

impl RowGroups for Column<'_> {
    fn num_rows(&self) -> usize {
        self.metadata().row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let chunk = self.metadata().row_group(self.group).column(self.first_leaf + leaf);
        let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset as u64 == chunk_range(chunk).start);
        let chunk = chunk.clone().into_builder().set_dictionary_page_offset(dictionary).build()?;
        let pages = SerializedPageReader::new(self.source.clone(), &chunk, self.num_rows(), None)?;
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata().row_groups()[self.group..=self.group].iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer.metadata
    }
}
