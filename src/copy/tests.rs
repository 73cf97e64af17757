//! Compares the copy and recompress strategies, splitting and streaming with the encode strategy, on seeded random
//! files. The output is read back with the parquet crate's standard reader, which applies every type annotation.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Int64Type};
use fastrand::Rng;
use iceberg::spec::Schema;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::row_group::ChunkStrategy;
use super::{CopyPool, CopyReader, UnitRewriter};
use crate::config::ResourceBudget;
use crate::format::parquet::FooterReader;
use crate::model::{BloomFilterOptions, Codec, DataFile, ObjectMeta, ParquetOptions, Settings, UnitResult, WorkUnit};
use crate::schema::{ConversionContext, HiveSchema, StoredValue, infer, merge_files};
use crate::store::{AwsClients, Store};
use parquet::file::reader::{FileReader, SerializedFileReader};

fn random_column(rng: &mut Rng, rows: usize, depth: u32) -> ArrayRef {
    let null_rate = rng.choice([0, 0, 3, 10]).unwrap();
    let distinct = rng.choice([3, 1 << 10, i64::MAX]).unwrap();
    let mut own = rng.fork();
    let numbers =
        (0..rows).map(|_| (own.u32(..10) >= null_rate).then(|| own.i64(-distinct..distinct))).collect::<Vec<_>>();
    let (numbers, nulls) = (numbers.iter().copied(), NullBuffer::from_iter(numbers.iter().map(Option::is_some)));
    let text = |n: i64| {
        format!("{}{n}", ["", "é", "\u{10ffff}"][n.unsigned_abs() as usize % 3].repeat(n.unsigned_abs() as usize % 19))
    };
    let float = |n: i64| [f64::NAN, -0.0, 0.0, f64::INFINITY].get(n as usize).copied().unwrap_or(n as f64 / 8.0);
    match rng.u32(..if depth < 2 { 12 } else { 9 }) {
        0 => Arc::new(numbers.map(|n| Some(n? % 2 == 0)).collect::<BooleanArray>()),
        1 => Arc::new(numbers.map(|n| Some(n? as i32)).collect::<Int32Array>()),
        2 => Arc::new(numbers.collect::<Int64Array>()),
        3 => Arc::new(numbers.map(|n| n.map(float)).collect::<Float64Array>()),
        4 | 5 => Arc::new(numbers.map(|n| n.map(text)).collect::<StringArray>()),
        6 => Arc::new(numbers.map(|n| Some(n?.to_le_bytes().repeat(3))).collect::<BinaryArray>()),
        7 => Arc::new(numbers.collect::<TimestampMicrosecondArray>()),
        8 => {
            let precision = rng.choice([9, 18, 30]).unwrap();
            let digits = numbers.map(|n| Some(i128::from(n?) % 10i128.pow(precision.into())));
            Arc::new(digits.collect::<Decimal128Array>().with_precision_and_scale(precision, 2).unwrap())
        }
        9 => {
            let offsets =
                OffsetBuffer::<i32>::from_lengths(numbers.map(|n| n.map_or(0, |n| n.unsigned_abs() as usize % 3)));
            let values = random_column(rng, offsets[rows] as usize, depth + 1);
            Arc::new(ListArray::new(
                Field::new("element", values.data_type().clone(), true).into(),
                offsets,
                values,
                Some(nulls),
            ))
        }
        _ => {
            let columns = vec![random_column(rng, rows, depth + 1), random_column(rng, rows, depth + 1)];
            let fields = columns
                .iter()
                .zip(["a", "b"])
                .map(|(column, name)| Field::new(name, column.data_type().clone(), column.null_count() > 0));
            Arc::new(StructArray::new(fields.collect(), columns, Some(nulls)))
        }
    }
}

fn random_file(rng: &mut Rng, rows: usize) -> Vec<u8> {
    random_file_in_groups(rng, rows, rows)
}

fn random_file_in_groups(rng: &mut Rng, rows: usize, group_rows: usize) -> Vec<u8> {
    let columns = (0..3).map(|position| (format!("c{position}"), random_column(rng, rows, 0), true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(
            rng.choice([Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::ZSTD(Default::default())])
                .unwrap(),
        )
        .set_writer_version(if rng.u32(..3) == 0 { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 })
        .set_dictionary_enabled(rng.u32(..4) > 0)
        .set_dictionary_page_size_limit(rng.choice([1 << 10, 1 << 20]).unwrap())
        .set_write_batch_size(64)
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(rng.usize(50..900));
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).and_then(|()| writer.into_inner()).unwrap()
}

fn read(files: impl IntoIterator<Item = Vec<u8>>) -> RecordBatch {
    let batches = files.into_iter().flat_map(|bytes| {
        ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes)).unwrap().build().unwrap()
    });
    let batches = batches.map(Result::unwrap).collect::<Vec<_>>();
    arrow::compute::concat_batches(&batches[0].schema(), &batches).unwrap()
}

/// Reading through the page index must give the same rows, and each page's bounds and null count must hold.
fn assert_page_index_holds(file: &DataFile) {
    let bytes = bytes::Bytes::from(std::fs::read(file.path.trim_start_matches("file://")).unwrap());
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let open = || ParquetRecordBatchReaderBuilder::try_new_with_options(bytes.clone(), options.clone()).unwrap();
    let all = read([bytes.to_vec()]);
    let start = all.num_rows() * 3 / 4;
    let selection = RowSelection::from_consecutive_ranges(std::iter::once(start..all.num_rows()), all.num_rows());
    let batches = open().with_row_selection(selection).build().unwrap().map(Result::unwrap).collect::<Vec<_>>();
    let selected = arrow::compute::concat_batches(&all.schema(), &batches).unwrap();
    assert_eq!(printed(&selected), printed(&all.slice(start, all.num_rows() - start)));

    let metadata = open().metadata().clone();
    for (leaf, index) in metadata.column_index().iter().flat_map(|groups| groups[0].iter().enumerate()) {
        let column = all.column_by_name(&metadata.row_group(0).column(leaf).column_path().string());
        let (ColumnIndexMetaData::INT64(index), Some(column)) =
            (index, column.and_then(|column| column.as_primitive_opt::<Int64Type>()))
        else {
            continue;
        };
        let starts =
            metadata.offset_index().unwrap()[0][leaf].page_locations().iter().map(|page| page.first_row_index as usize);
        let ends = starts.clone().skip(1).chain([metadata.row_group(0).num_rows() as usize]);
        for (page, (start, end)) in starts.zip(ends).enumerate() {
            let values = column.slice(start, end - start);
            let found = (arrow::compute::min(&values), arrow::compute::max(&values), Some(values.null_count() as i64));
            assert_eq!((index.min_value(page).copied(), index.max_value(page).copied(), index.null_count(page)), found);
        }
    }
}

fn read_written(files: &[DataFile]) -> RecordBatch {
    files.iter().for_each(assert_page_index_holds);
    read(files.iter().map(|file| std::fs::read(file.path.trim_start_matches("file://")).unwrap()))
}

fn printed(batch: &RecordBatch) -> Vec<String> {
    let options = arrow::util::display::FormatOptions::new().with_null("NULL").with_display_error(true);
    let column = |column: &ArrayRef| {
        let formatter = arrow::util::display::ArrayFormatter::try_new(column, &options).unwrap();
        (0..column.len()).map(|row| formatter.value(row).to_string()).collect::<Vec<_>>()
    };
    batch.columns().iter().flat_map(column).collect()
}

struct TestFile {
    folder: tempfile::TempDir,
    store: Store,
    object: ObjectMeta,
    rows: u64,
    schema: Arc<Schema>,
    parquet: ParquetOptions,
}

impl TestFile {
    async fn new(bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(AwsClients::new(Default::default(), Arc::default()).into());
        let object = ObjectMeta {
            uri: format!("file://{}/source", folder.path().display()),
            etag: String::new(),
            size: bytes.len() as u64,
        };
        store.put(&object.uri, bytes.to_vec().into()).await.unwrap();
        let footer = FooterReader::default().parse(bytes, &object).unwrap();
        let fields =
            infer(&merge_files(&[&footer.schema]), &HiveSchema::default(), &[&footer.schema], Default::default())
                .fields;
        Self {
            folder,
            store,
            object,
            rows: footer.rows,
            parquet: ParquetOptions { page_rows: Some(300), ..Default::default() },
            schema: Schema::builder().with_fields(fields).build().unwrap().into(),
        }
    }

    /// Also returns how many columns used each chunk strategy.
    async fn rewrite(&self, settings: Settings, memory: u64, fastest: ChunkStrategy) -> (UnitResult, [u64; 3]) {
        let pool = CopyPool::new(
            ResourceBudget { threads: 2, memory },
            Arc::default(),
            Arc::default(),
            self.folder.path().into(),
        )
        .unwrap();
        let context = ConversionContext::new(
            self.schema.clone(),
            HiveSchema::default(),
            &settings,
            &crate::model::Operation::Start,
        );
        let reader = CopyReader::new(
            pool.into(),
            ConversionContext { parquet: self.parquet.clone(), ..context.unwrap() }.into(),
            self.store.clone(),
            self.store.clone(),
        )
        .unwrap();
        let rewriter = UnitRewriter::new(
            reader,
            &Default::default(),
            format!("file://{}", self.folder.path().display()),
            Arc::default(),
        )
        .unwrap()
        .limited_to(fastest);
        let unit = WorkUnit {
            objects: vec![crate::model::UnitObject {
                object: self.object.clone(),
                rows: self.rows,
                partition: String::new(),
            }],
            ..Default::default()
        };
        (rewriter.rewrite(unit).await.unwrap(), rewriter.strategy_counts.each_ref().map(|count| count.load(Relaxed)))
    }
}

/// Everything that the file's manifest entry and footer record about its values.
fn recorded_metrics(file: &DataFile) -> impl PartialEq + std::fmt::Debug {
    let bytes = bytes::Bytes::from(std::fs::read(file.path.trim_start_matches("file://")).unwrap());
    let footer = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap().metadata().clone();
    let chunks = footer
        .row_group(0)
        .columns()
        .iter()
        .map(|chunk| format!("{} {:?} {:?}", chunk.num_values(), chunk.compression(), chunk.statistics()));
    (DataFile { path: String::new(), bytes: 0, column_sizes: Vec::new(), ..file.clone() }, chunks.collect::<Vec<_>>())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_chunk_strategy_gives_the_same_output_as_encoding() {
    let mut taken = [0; 3];
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let source = random_file(rng, super::read_batch::LARGE_GROUP_ROWS as usize + 7);
        let case = TestFile::new(&source).await;
        let settings = Settings {
            codec: rng.choice([Codec::Zstd, Codec::Snappy, Codec::Gzip, Codec::Uncompressed]).unwrap(),
            ..Default::default()
        };
        let (encoded, _) = case.rewrite(settings.clone(), 64 << 20, ChunkStrategy::Encode).await;
        assert_eq!(printed(&read_written(&encoded.files)), printed(&read([source])), "seed {seed}");
        for fastest in [ChunkStrategy::Copy, ChunkStrategy::Recompress] {
            let (copied, strategy_counts) = case.rewrite(settings.clone(), 64 << 20, fastest).await;
            assert_eq!(read_written(&copied.files), read_written(&encoded.files), "seed {seed}, {fastest:?}");
            assert_eq!(
                recorded_metrics(&copied.files[0]),
                recorded_metrics(&encoded.files[0]),
                "seed {seed}, {fastest:?}"
            );
            taken.iter_mut().zip(strategy_counts).for_each(|(sum, count)| *sum += count);
        }
    }
    assert!(taken.iter().all(|&columns| columns >= 10), "a chunk strategy was rarely used: {taken:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn small_row_groups_are_merged_and_keep_their_rows_within_their_bounds() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, group_rows) = rng.choice([(70, 1), (500, 7), (9_000, 400)]).unwrap();
        let source = random_file_in_groups(rng, rows, group_rows);
        let case = TestFile::new(&source).await;
        let (merged, _) = case.rewrite(Settings::default(), 64 << 20, ChunkStrategy::Copy).await;
        assert_eq!(printed(&read_written(&merged.files)), printed(&read([source])), "seed {seed}");
        assert_bounds_hold(&merged.files[0], &case.schema);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_group_larger_than_the_budget_is_split_and_keeps_its_rows_within_their_bounds() {
    for seed in 0..6 {
        let source = random_file(&mut Rng::with_seed(seed), 40_000);
        let case = TestFile::new(&source).await;
        let (split, _) = case
            .rewrite(
                Settings { target_file_size: source.len() as u64 / 8, ..Default::default() },
                64 << 10,
                ChunkStrategy::Copy,
            )
            .await;
        assert!(split.files.len() > 1 && split.record.files as usize == split.files.len(), "seed {seed}");
        assert_eq!(printed(&read_written(&split.files)), printed(&read([source])), "seed {seed}");
        split.files.iter().for_each(|file| assert_bounds_hold(file, &case.schema));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dictionary_is_used_only_while_values_repeat() {
    const ROWS: i64 = 200_000;
    let columns: [fn(i64) -> i64; 3] =
        [|row| row * 7 % 50, |row| row, |row| if row < ROWS * 3 / 4 { row % 9 } else { row }];
    let numbers = columns.map(|value| Arc::new(Int64Array::from_iter_values((0..ROWS).map(value))) as ArrayRef);
    let texts = columns.map(|value| {
        Arc::new(StringArray::from_iter_values((0..ROWS).map(|row| format!("a longer text {}", value(row)))))
            as ArrayRef
    });
    let batch =
        RecordBatch::try_from_iter(["a", "b", "c", "d", "e", "f"].into_iter().zip([numbers, texts].concat())).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let mut case = TestFile::new(&writer.write(&batch).and_then(|()| writer.into_inner()).unwrap()).await;
    let filter = BloomFilterOptions { max_bytes: 1 << 20, false_positive_rate: 0.01 };
    case.parquet = ParquetOptions {
        dictionary_bytes: Some(64 << 10),
        bloom_filters: case.schema.field_id_to_fields().keys().map(|id| (*id, filter)).collect(),
        ..Default::default()
    };
    for fastest in [ChunkStrategy::Encode, ChunkStrategy::Recompress] {
        let (result, _) = case.rewrite(Settings::default(), 256 << 20, fastest).await;
        assert_eq!(read_written(&result.files).columns(), batch.columns());
        let file = std::fs::File::open(result.files[0].path.trim_start_matches("file://")).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let [numbers, texts] =
            [1, 4].map(|column| reader.get_row_group_column_bloom_filter(0, column).unwrap().unwrap());
        assert!((0..ROWS).all(|row| numbers.check(&row) && texts.check(format!("a longer text {row}").as_str())));
        assert!((ROWS..2 * ROWS).filter(|row| numbers.check(row)).count() < ROWS as usize / 50);
        if fastest == ChunkStrategy::Encode {
            let uses = |chunk: &ColumnChunkMetaData| {
                [Encoding::RLE_DICTIONARY, Encoding::PLAIN]
                    .map(|encoding| chunk.page_encoding_stats_mask().unwrap().is_set(encoding))
            };
            let used = reader.metadata().row_group(0).columns().iter().map(uses).collect::<Vec<_>>();
            assert_eq!(used, [[true, false], [false, true], [true, true]].repeat(2));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn values_that_stop_repeating_early_are_plain_and_in_pages_within_the_limit() {
    const PAGE_BYTES: usize = 4096;
    let values = || (0..40_000).map(|row| if row < 1_000 { 0 } else { row });
    let numbers = Arc::new(Int64Array::from_iter_values(values())) as ArrayRef;
    let texts = Arc::new(StringArray::from_iter_values(values().map(|value| format!("{value:0100}"))));
    let batch = RecordBatch::try_from_iter([("a", numbers), ("b", texts)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let mut case = TestFile::new(&writer.write(&batch).and_then(|()| writer.into_inner()).unwrap()).await;
    for page_rows in [Some(900), None] {
        case.parquet = ParquetOptions { page_rows, page_bytes: Some(PAGE_BYTES), ..Default::default() };
        let (result, _) = case.rewrite(Settings::default(), 256 << 20, ChunkStrategy::Encode).await;
        assert_eq!(read_written(&result.files).columns(), batch.columns());
        let file = std::fs::File::open(result.files[0].path.trim_start_matches("file://")).unwrap();
        let reader = SerializedFileReader::new(file).unwrap();
        for column in 0..2 {
            for page in reader.get_row_group(0).unwrap().get_column_page_reader(column).unwrap().map(Result::unwrap) {
                assert_eq!(page.encoding(), Encoding::PLAIN, "column {column}, {page_rows:?}");
                assert!(page.buffer().len() < PAGE_BYTES + 16, "{} bytes in column {column}", page.buffer().len());
            }
        }
    }
}

fn assert_bounds_hold(file: &DataFile, schema: &Schema) {
    for (column, field) in read_written(std::slice::from_ref(file)).columns().iter().zip(schema.as_struct().fields()) {
        let Some(of) = field.field_type.as_primitive_type() else { continue };
        let bound = |bounds: &[(i32, Vec<u8>)]| {
            bounds.iter().find(|(id, _)| *id == field.id).and_then(|(_, bytes)| StoredValue::from_bytes(bytes, of))
        };
        let value = |row| match column.data_type() {
            DataType::Boolean => StoredValue::Boolean(column.as_boolean().value(row)),
            DataType::Int32 => StoredValue::Int(downcast_array::<Int32Array>(column).value(row)),
            DataType::Int64 => StoredValue::Long(downcast_array::<Int64Array>(column).value(row)),
            DataType::Float64 => StoredValue::Double(downcast_array::<Float64Array>(column).value(row)),
            DataType::Decimal128(..) => StoredValue::Decimal(downcast_array::<Decimal128Array>(column).value(row)),
            DataType::Utf8 => StoredValue::Bytes(column.as_string::<i32>().value(row).into()),
            DataType::Binary => StoredValue::Bytes(column.as_binary::<i32>().value(row).into()),
            _ => StoredValue::Long(downcast_array::<TimestampMicrosecondArray>(column).value(row)),
        };
        let lower = bound(&file.lower_bounds);
        let upper = bound(&file.upper_bounds);
        for value in (0..column.len())
            .filter(|&row| column.is_valid(row))
            .map(value)
            .filter(|value| value.partial_cmp(value).is_some())
        {
            assert!(lower.as_ref().unwrap().total_cmp(&value).is_le(), "{value:?} is below {lower:?}");
            assert!(upper.as_ref().is_none_or(|upper| upper.total_cmp(&value).is_ge()), "{value:?} is above {upper:?}");
        }
        assert!(file.null_counts.contains(&(field.id, column.null_count() as i64)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn reusing_pages_accepts_no_damage_that_encoding_refuses() {
    let mut accepted = 0;
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let source = random_file(rng, super::read_batch::LARGE_GROUP_ROWS as usize);
        let case = TestFile::new(&source).await;
        for _ in 0..10 {
            let mut damaged = source.clone();
            damaged[rng.usize(..source.len())] ^= 1 << rng.u32(..8);
            case.store.put(&case.object.uri, damaged.into()).await.unwrap();
            let (encoded, _) = case.rewrite(Settings::default(), 64 << 20, ChunkStrategy::Encode).await;
            let (reused, _) = case.rewrite(Settings::default(), 64 << 20, ChunkStrategy::Copy).await;
            assert_eq!(reused.files.len(), encoded.files.len(), "seed {seed}");
            if let ([reused], [encoded]) = (&reused.files[..], &encoded.files[..]) {
                assert_eq!(recorded_metrics(reused), recorded_metrics(encoded), "seed {seed}");
                accepted += 1;
            }
        }
    }
    assert!((40..360).contains(&accepted), "{accepted}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_object_gives_all_of_its_rows_or_none() {
    let mut failed = 0;
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let source = random_file_in_groups(rng, 300, [300, 100][seed as usize % 2]);
        let case = TestFile::new(&source).await;
        for _ in 0..10 {
            let mut damaged = source.clone();
            (0..3).for_each(|_| damaged[rng.usize(..source.len())] = rng.choice([0, 0x7f, 0xff, 0x15]).unwrap());
            case.store.put(&case.object.uri, damaged.into()).await.unwrap();
            let (result, _) = case.rewrite(Settings::default(), 64 << 20, ChunkStrategy::Copy).await;
            failed += result.failures.len();
            let rows = if result.files.is_empty() { 0 } else { read_written(&result.files).num_rows() };
            assert_eq!(rows, if result.failures.is_empty() { 300 } else { 0 }, "seed {seed}");
        }
    }
    assert!(failed > 40);
}
