//! Adds existing Parquet files to the table without copying them. It reads only each file's footer and, for a
//! partitioned table, the partition source columns.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::new_empty_array;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{NestedField, PartitionSpec, PrimitiveType};
use parquet::file::statistics::Statistics;
use tokio_util::task::AbortOnDropHandle;

use super::leaf::{LeafColumn, LeafSummary};
use super::metrics::ColumnMetrics;
use super::read_batch::{FileScanTask, ReadBatch};
use super::reader::CopyReader;
use super::rows::{PartitionSplitter, PartitionTuple};
use crate::error::{Error, ErrorKind, ErrorSide, Result};
use crate::format::parquet::{FooterReader, ParquetFooter, chunk_range};
use crate::model::{
    CopyMode, DataFile, InPlaceOrigin, ObjectMeta, UnitInput, UnitObject, UnitRecord, UnitResult, WorkUnit,
};
use crate::schema::{ColumnSource, Conversion, SourceField, StoredValue, children_of, leaf_ranges};

/// Builds the [`DataFile`] entries for files that are registered or migrated in place.
pub struct FileImporter {
    reader: Arc<CopyReader>,
    footers: FooterReader,
    columns: Arc<[LeafColumn]>,
    /// `None` if the table is unpartitioned, or if each file keeps its source partition.
    splitter: Option<Arc<PartitionSplitter>>,
}

fn refusal(object: &ObjectMeta, cause: &str) -> Error {
    Error::new(ErrorKind::BadValue, format!("{} cannot be registered: {cause}", object.uri))
        .hint("Copy it instead, without --in-place or --register.")
}

impl FileImporter {
    pub fn new(reader: Arc<CopyReader>, columns: Arc<[LeafColumn]>, spec: Option<&PartitionSpec>) -> Result<Self> {
        let splitter = spec
            .filter(|spec| !spec.fields().is_empty())
            .map(|spec| PartitionSplitter::new(&reader.context.schema, spec).map(Arc::new));
        Ok(Self { footers: FooterReader::with_bounds(), columns, splitter: splitter.transpose()?, reader })
    }

    pub async fn register(self: &Arc<Self>, unit: WorkUnit, partition: Vec<Option<StoredValue>>) -> Result<UnitResult> {
        let mut result = UnitResult {
            record: UnitRecord { partition: unit.partition.clone(), ..Default::default() },
            ..Default::default()
        };
        let importer = self.clone();
        let name = unit.partition.clone();
        let describe = move |source: UnitObject| {
            let importer = importer.clone();
            let (name, partition) = (name.clone(), partition.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                (importer.describe(&source.object, source.rows, &name, partition).await, source)
            }))
        };
        let mut described = futures::stream::iter(unit.objects).map(describe).buffered(32).boxed();
        while let Some((file, source)) = described.try_next().await? {
            match file {
                Ok(file) => {
                    let is_migrated = self.reader.context.mode == CopyMode::InPlace;
                    let origin = is_migrated
                        .then(|| InPlaceOrigin { etag: source.object.etag.clone(), partition: unit.partition.clone() });
                    result.record.inputs.push(UnitInput::whole(source.object, file.rows));
                    result.files.push(DataFile { origin, ..file });
                }
                Err(error) if error.concerns_one_object() => result.failures.push((source, error.on_source())),
                Err(error) => return Err(error.on_source()),
            }
        }
        Ok(result)
    }

    async fn describe(
        &self,
        object: &ObjectMeta,
        rows: u64,
        partition_name: &str,
        partition: Vec<Option<StoredValue>>,
    ) -> Result<DataFile> {
        if object.uri.contains(['#', '?']) {
            return Err(refusal(object, "its name contains `#` or `?`, and some readers truncate a path there"));
        }
        let (footer, _) = self.footers.fetch(self.reader.store(ErrorSide::Source), object, false).await?;
        let context = &self.reader.context;
        let projection = self.reader.projection(&footer.layout(), ErrorSide::Source)?;
        let groups = footer.metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
        let mut file = DataFile {
            path: object.uri.clone(),
            format: "PARQUET".into(),
            rows,
            bytes: object.size,
            split_offsets: groups
                .filter_map(|group| group.columns().iter().map(|chunk| chunk_range(chunk).start as i64).min())
                .collect(),
            ..Default::default()
        };
        file.split_offsets.sort_unstable();
        let mut leaves = HashMap::new();
        for (table_position, origin) in &projection.mapping.sources {
            if let (ColumnSource::Column(position, conversion), Some(stored)) =
                (origin, projection.stored.get(table_position))
            {
                let from = &footer.schema.fields[*position];
                let to = &context.schema.as_struct().fields()[*table_position];
                match_leaves(from, conversion, to, stored.leaves.start, &footer, &mut leaves).map_err(|name| {
                    refusal(
                        object,
                        &format!("{name} is required, and the file's statistics do not rule out a null in it"),
                    )
                })?;
            }
        }
        for column in self.columns.iter() {
            if let Some(&leaf) = leaves.get(&column.id) {
                describe_leaf(&footer, leaf, column, &mut file);
            }
        }
        file.partition = match &self.splitter {
            Some(splitter) => self.single_partition(splitter.clone(), object, rows, partition_name).await?,
            None if context.mode == CopyMode::Register => Vec::new(),
            None => context.partition_tuple(&partition),
        };
        Ok(file)
    }

    /// Returns the partition that all the file's rows belong to, or fails if there are several. Statistics cannot show
    /// that all rows are in one bucket, so this reads the partition source columns.
    async fn single_partition(
        &self,
        splitter: Arc<PartitionSplitter>,
        object: &ObjectMeta,
        rows: u64,
        partition: &str,
    ) -> Result<PartitionTuple> {
        let width = splitter.field_count();
        let distinct = move |read_batch: &ReadBatch| {
            let mut found = BTreeSet::new();
            let mut batch = read_batch
                .scan
                .reader
                .columns
                .iter()
                .map(|column| new_empty_array(column.data_type()))
                .collect::<Vec<_>>();
            for field in 0..width {
                let position = splitter.column_of(field);
                read_batch.read_column(position, |values| {
                    batch[position] = values;
                    found.extend(splitter.first_two_values(field, &batch)?.into_iter().map(|value| (field, value)));
                    Ok(())
                })?;
            }
            Ok(found)
        };
        let mut scan = self.reader.scan(vec![FileScanTask::of_source(object.clone(), rows)], partition, distinct);
        let mut found = BTreeSet::new();
        while let Some((values, _memory)) = scan.next().await.map_err(|failure| failure.error)? {
            found.extend(values);
            if found.len() > width {
                return Err(refusal(object, "its rows belong to more than one of the table's partitions"));
            }
        }
        Ok(found.into_iter().map(|(_, value)| value).collect())
    }
}

/// Finds the file's leaf for each field id. An error names a required field in which the file may have a null.
fn match_leaves(
    from: &SourceField,
    conversion: &Conversion,
    to: &NestedField,
    first: usize,
    footer: &ParquetFooter,
    found: &mut HashMap<i32, usize>,
) -> Result<(), String> {
    if to.required && !from.required && !(first..first + from.leaf_count()).any(|leaf| footer.has_no_nulls(leaf)) {
        return Err(to.name.clone());
    }
    let conversions: Vec<Option<(usize, &Conversion)>> = match conversion {
        Conversion::Struct(conversions) => conversions
            .iter()
            .map(|conversion| conversion.as_ref().map(|(position, conversion)| (*position, conversion)))
            .collect(),
        Conversion::List(element) => vec![Some((0, element))],
        Conversion::Map(key, value) => vec![Some((0, key)), Some((1, value))],
        _ => {
            found.insert(to.id, first);
            return Ok(());
        }
    };
    let children = from.children();
    let leaves = leaf_ranges(children.iter().copied(), first);
    let mut paired =
        conversions.into_iter().zip(children_of(to)).filter_map(|(conversion, to)| Some((conversion?, to)));
    paired.try_for_each(|((position, conversion), to)| {
        match_leaves(children[position], conversion, to, leaves[position].start, footer, found)
    })
}

/// Adds a leaf column's metrics to `file`. A metric is omitted unless every row group has trusted statistics for it.
fn describe_leaf(footer: &ParquetFooter, leaf: usize, column: &LeafColumn, file: &mut DataFile) {
    let writer = footer.writer;
    let extremes = footer
        .chunks(leaf)
        .filter(|chunk| writer.null_count(chunk) != Some(chunk.num_values() as u64))
        .map(|chunk| extremes(writer.bounds(chunk)?, &column.primitive_type))
        .collect::<Option<Vec<_>>>();
    let mut metrics = ColumnMetrics::default();
    for extremes in extremes.into_iter().flatten() {
        metrics.add(&ColumnMetrics::with_extremes(extremes));
    }
    let summary = LeafSummary {
        bytes: Some(footer.chunks(leaf).map(|chunk| chunk.compressed_size() as u64).sum()),
        nulls: footer.chunks(leaf).map(|chunk| writer.null_count(chunk)).sum(),
        nans: None,
        extremes: &metrics,
    };
    column.describe(file, summary);
}

/// Converts a chunk's minimum and maximum to the table's type. The footer sanitizer has already removed the deprecated
/// `min` and `max` fields, which old writers computed with the wrong sort order.
fn extremes(statistics: &Statistics, of: &PrimitiveType) -> Option<(StoredValue, StoredValue)> {
    let value = |bytes: &[u8], zero: f32| match (statistics, of) {
        (Statistics::Int32(_), PrimitiveType::Decimal { .. }) => {
            Some(StoredValue::Decimal(i32::from_le_bytes(bytes.try_into().ok()?).into()))
        }
        (Statistics::Int64(_), PrimitiveType::Decimal { .. }) => {
            Some(StoredValue::Decimal(i64::from_le_bytes(bytes.try_into().ok()?).into()))
        }
        (_, PrimitiveType::String) => str::from_utf8(bytes).ok().map(|_| StoredValue::Bytes(bytes.into())),
        (_, PrimitiveType::Fixed(length)) if bytes.len() as u64 != *length => None,
        // Iceberg orders -0.0 before +0.0 and Parquet does not, so a zero bound is widened to cover both.
        _ => match StoredValue::from_bytes(bytes, of)? {
            StoredValue::Float(0.0) => Some(StoredValue::Float(zero)),
            StoredValue::Double(0.0) => Some(StoredValue::Double(zero.into())),
            value => Some(value),
        },
    };
    Some((value(statistics.min_bytes_opt()?, -0.0)?, value(statistics.max_bytes_opt()?, 0.0)?))
        .filter(|(least, greatest)| least <= greatest)
}
