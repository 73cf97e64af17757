//! Cuts inputs into pieces, fetches each under the memory budget, and has it worked on, keeping their order.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::pages::Data;
use super::reading::{Reader, Reading};
use crate::error::{Error, Kind};
use crate::footer::{Footer, SMALL_OBJECT_BYTES, chunk_range};
use crate::model::{Codec, KeptRows, Object};
use crate::schema::Value;

/// A row group with this many rows or bytes stays one. Smaller ones are merged, which compresses them better.
/// Unit tests reach every lane with far fewer rows.
pub(super) const LARGE_GROUP_ROWS: u64 = if cfg!(test) { 1_000 } else { 100_000 };
const LARGE_GROUP_BYTES: u64 = 8 << 20;
const MERGED_GROUP_ROWS: u64 = 1 << 20;
const MERGED_GROUP_BYTES: u64 = 32 << 20;
/// Neighbouring column chunks are fetched together up to this size, across gaps up to the other.
const RANGE_BYTES: u64 = 16 << 20;
const GAP_BYTES: u64 = 256 << 10;
/// What a small object's parsed footer is taken to weigh.
const FOOTER_BYTES: u64 = 8 << 10;

#[derive(Clone, Debug)]
pub struct Item {
    pub object: Object,
    /// The number of rows to be read.
    pub rows: u64,
    /// For one of the table's own files, the rows to be read. `None` for a source object, which is read whole.
    pub own_rows: Option<Vec<Range<u64>>>,
}

impl Item {
    pub fn of_source(object: Object, rows: u64) -> Self {
        Self { object, rows, own_rows: None }
    }

    pub fn of_table(kept: KeptRows) -> Self {
        Self {
            object: kept.file,
            rows: kept.ranges.iter().map(|range| range.end - range.start).sum(),
            own_rows: Some(kept.ranges),
        }
    }

    fn fault(&self, position: usize, error: Error) -> Fault {
        let is_named = error.message.contains(self.object.uri.trim_start_matches("file://"));
        let error = if is_named { error } else { error.about(&self.object.uri) };
        let error = match error.kind {
            _ if self.own_rows.is_none() => error.on_source(),
            Kind::NotFound | Kind::Changed | Kind::Corrupt | Kind::NotParquet => Error { kind: Kind::Corrupt, ..error }
                .hint("This file of the table is missing or damaged. After `hiberg verify --deep`, a sync copies its rows again.")
                .on_destination(),
            _ => error.on_destination(),
        };
        Fault { item: Some(position), error }
    }
}

/// An error, and the position of the item that it came from, if it came from one.
#[derive(Debug)]
pub struct Fault {
    pub item: Option<usize>,
    pub error: Error,
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self { item: None, error: error.into() }
    }
}

/// Row groups that are in memory together, or one that is too large for that.
#[derive(Clone)]
pub struct Piece {
    pub(super) job: Arc<Job>,
    pub(super) slices: Vec<Slice>,
}

/// One row group of one item.
#[derive(Clone)]
pub(super) struct Slice {
    pub item: usize,
    pub footer: Arc<Footer>,
    pub reading: Arc<Reading>,
    pub group: usize,
    /// Counted from the row group's first row. `None` for all.
    pub wanted: Option<Vec<Range<u64>>>,
    pub data: Arc<Data>,
}

impl Slice {
    pub fn rows(&self) -> u64 {
        let all = || self.footer.metadata.row_group(self.group).num_rows() as u64;
        self.wanted.as_ref().map_or_else(all, |ranges| ranges.iter().map(|range| range.end - range.start).sum())
    }

    pub fn is_large(&self) -> bool {
        self.rows() >= LARGE_GROUP_ROWS
            || self.ranges().map(|range| range.end - range.start).sum::<u64>() >= LARGE_GROUP_BYTES
    }

    fn chunks(&self) -> impl Iterator<Item = &parquet::file::metadata::ColumnChunkMetaData> {
        let group = self.footer.metadata.row_group(self.group);
        self.reading.stored.iter().flatten().flat_map(|stored| &group.columns()[stored.leaves.clone()])
    }

    fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.chunks().map(chunk_range)
    }

    /// About the larger of what is read and what will be written.
    pub fn bytes(&self, codec: Codec) -> u64 {
        let grows = codec == Codec::Uncompressed;
        self.chunks()
            .map(|chunk| chunk.compressed_size().max(if grows { chunk.uncompressed_size() } else { 0 }) as u64)
            .fold(0, u64::saturating_add)
    }
}

pub(super) struct Job {
    pub reader: Arc<Reader>,
    pub items: Vec<Item>,
    /// The value of each partition key.
    pub partition: Vec<Option<Value>>,
}

impl Job {
    pub fn fault(&self, item: usize, error: Error) -> Fault {
        self.items[item].fault(item, error)
    }
}

enum Part {
    /// A small object, whose footer comes with its data.
    Whole(usize),
    /// Row groups of one object, not fetched yet unless the object came whole with its footer.
    Groups(Vec<Slice>),
}

#[derive(Default)]
struct Draft {
    parts: Vec<Part>,
    bytes: u64,
    rows: u64,
}

type Outcome<T> = Result<(T, OwnedSemaphorePermit), Fault>;

/// The results of a scan, in order. Dropping it stops the scan.
pub struct Scan<T> {
    pieces: mpsc::UnboundedReceiver<AbortOnDropHandle<Outcome<T>>>,
    cutter: Option<AbortOnDropHandle<Result<(), Fault>>>,
}

impl<T> Scan<T> {
    /// The next piece's result, and its share of the budget, to be dropped when the result is.
    pub async fn next(&mut self) -> Result<Option<(T, OwnedSemaphorePermit)>, Fault> {
        match (self.pieces.recv().await, &mut self.cutter) {
            (Some(piece), _) => piece.await?.map(Some),
            (None, cutter) => match cutter.take() {
                Some(cutter) => cutter.await?.map(|()| None),
                None => Ok(None),
            },
        }
    }
}

impl Reader {
    /// Calls `work` on the engine's threads for each piece of `items`.
    pub fn scan<T, W>(self: &Arc<Self>, items: Vec<Item>, partition: Vec<Option<Value>>, work: W) -> Scan<T>
    where
        T: Send + 'static,
        W: Fn(&Piece) -> Result<T, Fault> + Send + Sync + 'static,
    {
        let (sender, pieces) = mpsc::unbounded_channel();
        let job = Arc::new(Job { reader: self.clone(), items, partition });
        let cutter = Cutter { job, work: Arc::new(work), sender, draft: Draft::default() };
        Scan { pieces, cutter: Some(AbortOnDropHandle::new(tokio::spawn(cutter.run()))) }
    }
}

struct Cutter<T, W> {
    job: Arc<Job>,
    work: Arc<W>,
    sender: mpsc::UnboundedSender<AbortOnDropHandle<Outcome<T>>>,
    draft: Draft,
}

impl<T: Send + 'static, W: Fn(&Piece) -> Result<T, Fault> + Send + Sync + 'static> Cutter<T, W> {
    async fn run(mut self) -> Result<(), Fault> {
        let job = self.job.clone();
        let settings = &job.reader.target.settings;
        let merged_bytes = MERGED_GROUP_BYTES.min(job.reader.engine.largest_piece() / 2).min(settings.target_file_size);
        let opening = job.clone();
        let mut opened = stream::iter(0..job.items.len())
            .map(move |item| opening.clone().open_unless_small(item))
            .buffered(4)
            .enumerate()
            .boxed();
        while let Some((item, slices)) = opened.next().await {
            let Some(slices) = slices? else {
                let Item { object, rows, .. } = &job.items[item];
                self.make_room(object.size + FOOTER_BYTES, *rows, merged_bytes).await?;
                self.draft.parts.push(Part::Whole(item));
                continue;
            };
            for slice in slices {
                let is_large = slice.is_large();
                self.make_room(slice.bytes(settings.codec), slice.rows(), if is_large { 0 } else { merged_bytes })
                    .await?;
                match self.draft.parts.last_mut() {
                    Some(Part::Groups(slices)) if slices[0].item == item => slices.push(slice),
                    _ => self.draft.parts.push(Part::Groups(vec![slice])),
                }
                if is_large {
                    self.flush().await?;
                }
            }
        }
        self.flush().await
    }

    async fn make_room(&mut self, bytes: u64, rows: u64, most_bytes: u64) -> Result<(), Fault> {
        if self.draft.bytes.saturating_add(bytes) > most_bytes || self.draft.rows + rows > MERGED_GROUP_ROWS {
            self.flush().await?;
        }
        self.draft.bytes = self.draft.bytes.saturating_add(bytes);
        self.draft.rows += rows;
        Ok(())
    }

    /// Memory is taken here, in order, so that no piece waits for memory that a later piece of its unit holds.
    async fn flush(&mut self) -> Result<(), Fault> {
        let Draft { parts, bytes, .. } = std::mem::take(&mut self.draft);
        if parts.is_empty() {
            return Ok(());
        }
        let (job, work) = (self.job.clone(), self.work.clone());
        let engine = job.reader.engine.clone();
        let streamed = bytes > engine.largest_piece();
        let permit = engine.admit_piece(2 * bytes.min(engine.largest_piece())).await?;
        let task = tokio::spawn(async move {
            let loading = job.clone();
            let loaded = stream::iter(parts)
                .map(move |part| loading.clone().load(part, streamed))
                .buffered(64)
                .try_collect::<Vec<_>>()
                .await?;
            let compute = move || {
                let slices = loaded.into_iter().map(|loaded| job.slices_of(loaded)).collect::<Result<Vec<_>, _>>()?;
                Ok((work(&Piece { job, slices: slices.into_iter().flatten().collect() })?, permit))
            };
            engine.compute(compute).await?
        });
        // A closed channel means that the scan was dropped, and this task with it.
        let _ = self.sender.send(AbortOnDropHandle::new(task));
        Ok(())
    }
}

enum Loaded {
    Whole(usize, Bytes),
    Groups(Vec<Slice>),
}

impl Job {
    async fn open_unless_small(self: Arc<Self>, item: usize) -> Result<Option<Vec<Slice>>, Fault> {
        if self.items[item].object.size <= SMALL_OBJECT_BYTES && self.items[item].rows < LARGE_GROUP_ROWS {
            return Ok(None);
        }
        // A task of its own, so that it never holds a request slot while the cutter waits for memory.
        let task = tokio::spawn(async move {
            let Item { object, own_rows, .. } = &self.items[item];
            let store = self.reader.store(own_rows.is_some());
            let (footer, tail) =
                self.reader.engine.footers.fetch(store, object, true).await.map_err(|error| self.fault(item, error))?;
            let data = match tail.len() as u64 == object.size {
                true => Data::Fetched(vec![(0, tail)]),
                false => Data::Remote {
                    store: store.clone(),
                    object: object.clone(),
                    runtime: tokio::runtime::Handle::current(),
                },
            };
            self.cut(item, footer, data).map(Some)
        });
        AbortOnDropHandle::new(task).await?
    }

    async fn load(self: Arc<Self>, part: Part, streamed: bool) -> Result<Loaded, Fault> {
        let (item, mut slices) = match part {
            Part::Whole(item) => (item, Vec::new()),
            Part::Groups(slices) if streamed || matches!(*slices[0].data, Data::Fetched(_)) => {
                return Ok(Loaded::Groups(slices));
            }
            Part::Groups(slices) => (slices[0].item, slices),
        };
        let Item { object, own_rows, .. } = &self.items[item];
        let (store, blame) = (self.reader.store(own_rows.is_some()), |error| self.fault(item, error));
        if slices.is_empty() {
            return Ok(Loaded::Whole(item, self.reader.engine.footers.whole(store, object).await.map_err(blame)?));
        }
        let fetch = |range: Range<u64>| async move { Ok((range.start, store.read(object, range).await?)) };
        let ranges = coalesce(slices.iter().flat_map(Slice::ranges).collect());
        let data =
            Arc::new(Data::Fetched(futures::future::try_join_all(ranges.into_iter().map(fetch)).await.map_err(blame)?));
        slices.iter_mut().for_each(|slice| slice.data = data.clone());
        Ok(Loaded::Groups(slices))
    }

    fn slices_of(&self, loaded: Loaded) -> Result<Vec<Slice>, Fault> {
        match loaded {
            Loaded::Groups(slices) => Ok(slices),
            Loaded::Whole(item, bytes) => {
                let footer = self
                    .reader
                    .engine
                    .footers
                    .parse(&bytes, &self.items[item].object)
                    .map_err(|error| self.fault(item, error))?;
                self.cut(item, footer, Data::Fetched(vec![(0, bytes)]))
            }
        }
    }

    /// A slice for each of the item's row groups that has wanted rows.
    fn cut(&self, item: usize, footer: Footer, data: Data) -> Result<Vec<Slice>, Fault> {
        let Item { rows, own_rows, .. } = &self.items[item];
        let reading = self.reader.reading(&footer, own_rows.is_some()).map_err(|error| self.fault(item, error))?;
        let (footer, data, mut slices, mut end) = (Arc::new(footer), Arc::new(data), Vec::new(), 0);
        for (group, metadata) in footer.metadata.row_groups().iter().enumerate() {
            let (start, count) = (end, metadata.num_rows() as u64);
            end += count;
            let within = |range: &Range<u64>| {
                Some(range.start.max(start) - start..range.end.min(end).checked_sub(start)?)
                    .filter(|range| !range.is_empty())
            };
            let wanted = own_rows.as_ref().map(|ranges| ranges.iter().filter_map(within).collect::<Vec<_>>());
            let wanted = wanted.filter(|ranges| ranges.first() != Some(&(0..count)));
            slices.push(Slice {
                item,
                footer: footer.clone(),
                reading: reading.clone(),
                group,
                wanted,
                data: data.clone(),
            });
        }
        slices.retain(|slice| slice.rows() > 0);
        if slices.iter().map(Slice::rows).sum::<u64>() != *rows {
            return Err(self.fault(
                item,
                Error::new(Kind::Corrupt, format!("it does not have the {rows} rows that were recorded for it")),
            ));
        }
        Ok(slices)
    }
}

fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, run| {
        let joins = next.start < run.end || next.start <= run.end + GAP_BYTES && next.end - run.start <= RANGE_BYTES;
        run.end = if joins { run.end.max(next.end) } else { run.end };
        joins
    });
    ranges
}
