//! The table properties that hiberg acts on, with Iceberg's defaults.

use std::str::FromStr;

use iceberg::spec::{NameMapping, PrimitiveType, Schema};

use super::{RetentionPolicy, Table};
use crate::error::{Error, Result};
use crate::model::{BloomFilterOptions, Codec, ParquetOptions, WriteOptions};
use crate::schema::{MetricsConfig, normalize_name};

pub const TARGET_FILE_SIZE: &str = "write.target-file-size-bytes";
pub const CODEC: &str = "write.parquet.compression-codec";
pub const CODEC_LEVEL: &str = "write.parquet.compression-level";
pub const DELETE_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";
pub const MIN_SNAPSHOTS: &str = "history.expire.min-snapshots-to-keep";
pub const MAX_SNAPSHOT_AGE: &str = "history.expire.max-snapshot-age-ms";
pub const MAX_REF_AGE: &str = "history.expire.max-ref-age-ms";
pub const NAME_MAPPING: &str = "schema.name-mapping.default";
pub const GC_ENABLED: &str = "gc.enabled";
pub const DATA_PATH: &str = "write.data.path";
pub const METADATA_PATH: &str = "write.metadata.path";
/// The kind of catalog and the name under which hiberg created the table, as in `glue:lake.orders`.
pub const CREATED_IN: &str = "hiberg.created-in";
/// A migration's source, settings and status.
pub const MIGRATION: &str = "hiberg.migration";
pub const LAST_RUN: &str = "hiberg.last-run";
pub const LAST_VERIFY: &str = "hiberg.last-verify";
/// The units that the last verify found damaged, so that a sync on any machine repairs them.
pub const DAMAGED_UNITS: &str = "hiberg.damaged-units";
/// A file that was in the location before a REST catalog created the table there.
pub const FOREIGN_FILE: &str = "hiberg.foreign-file";
pub const METRICS_DEFAULT: &str = "write.metadata.metrics.default";
pub const METRICS_MAX_INFERRED: &str = "write.metadata.metrics.max-inferred-column-defaults";
/// The full key is each of these three prefixes followed by a column's path.
pub const METRICS_COLUMN_PREFIX: &str = "write.metadata.metrics.column.";
pub const BLOOM_FILTER_COLUMN_PREFIX: &str = "write.parquet.bloom-filter-enabled.column.";
pub const BLOOM_FILTER_FPP_PREFIX: &str = "write.parquet.bloom-filter-fpp.column.";
pub const BLOOM_FILTER_BYTES: &str = "write.parquet.bloom-filter-max-bytes";
pub const ROW_GROUP_BYTES: &str = "write.parquet.row-group-size-bytes";
pub const PAGE_BYTES: &str = "write.parquet.page-size-bytes";
pub const PAGE_ROWS: &str = "write.parquet.page-row-limit";
pub const DICTIONARY_BYTES: &str = "write.parquet.dict-size-bytes";

impl Table {
    pub(super) fn property<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |value: &String| {
            value.trim().parse().map_err(|_| {
                Error::refused(format!("{}: the property {key} cannot be read: it is `{value:.60}`", self.name))
                    .hint("Correct it with ALTER TABLE … SET TBLPROPERTIES.")
            })
        };
        self.metadata().properties().get(key).map(parse).transpose()
    }

    pub fn retention(&self) -> Result<RetentionPolicy> {
        let age_ms = self.property::<u64>(MAX_SNAPSHOT_AGE)?.unwrap_or(5 * 86_400_000);
        Ok(RetentionPolicy {
            min_snapshots: self.property(MIN_SNAPSHOTS)?.unwrap_or(1),
            max_age_seconds: age_ms.div_ceil(1000),
        })
    }

    pub fn name_mapping(&self) -> Result<Option<NameMapping>> {
        self.property(NAME_MAPPING)
    }

    pub fn metrics_config(&self) -> Result<MetricsConfig> {
        let mut config = MetricsConfig {
            default: self.property(METRICS_DEFAULT)?,
            max_inferred_columns: self.property(METRICS_MAX_INFERRED)?,
            ..Default::default()
        };
        for key in self.metadata().properties().keys() {
            if let Some(path) = key.strip_prefix(METRICS_COLUMN_PREFIX) {
                config.columns.extend(self.property(key)?.map(|mode| (normalize_name(path), mode)));
            }
        }
        Ok(config)
    }

    /// Sizes are kept within what every reader accepts. `schema` gives the field ids of the columns that are named.
    pub fn parquet_options(&self, schema: &Schema) -> Result<ParquetOptions> {
        let size = |key: &str, least: usize, most: usize| {
            Ok::<_, Error>(self.property::<usize>(key)?.map(|size| size.clamp(least, most)))
        };
        let mut bloom_filters = Vec::new();
        for (key, value) in self.metadata().properties() {
            let Some(path) =
                key.strip_prefix(BLOOM_FILTER_COLUMN_PREFIX).filter(|_| value.trim().eq_ignore_ascii_case("true"))
            else {
                continue;
            };
            let rate = self.property::<f64>(&format!("{BLOOM_FILTER_FPP_PREFIX}{path}"))?;
            let options = BloomFilterOptions {
                max_bytes: size(BLOOM_FILTER_BYTES, 32, 16 << 20)?.map_or(1 << 20, |bytes| 1 << bytes.ilog2()),
                false_positive_rate: rate.filter(|rate| *rate > 0.0 && *rate < 1.0).unwrap_or(0.01),
            };
            let field = schema.field_by_name(path).or_else(|| schema.field_by_name_case_insensitive(path));
            let field = field
                .filter(|field| field.field_type.as_primitive_type().is_some_and(|of| *of != PrimitiveType::Boolean));
            bloom_filters.extend(field.map(|field| (field.id, options)));
        }
        Ok(ParquetOptions {
            row_group_bytes: size(ROW_GROUP_BYTES, 1 << 10, usize::MAX)?.map(|bytes| bytes as u64),
            page_bytes: size(PAGE_BYTES, 1 << 10, 64 << 20)?,
            page_rows: size(PAGE_ROWS, 100, 1 << 20)?,
            dictionary_bytes: size(DICTIONARY_BYTES, 1 << 10, 64 << 20)?,
            bloom_filters,
        })
    }

    /// `None` if the property is not set. As in Iceberg's Java library, any value but `true` is false.
    pub fn gc_enabled(&self) -> Option<bool> {
        self.metadata().properties().get(GC_ENABLED).map(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// The options for writing data files, from the table's properties. A codec that hiberg cannot write is replaced by
    /// zstd.
    pub fn write_options(&self) -> Result<WriteOptions> {
        let codec = self.property::<String>(CODEC)?.unwrap_or_default();
        let mut settings = WriteOptions {
            codec: <Codec as clap::ValueEnum>::from_str(&codec, true).unwrap_or_default(),
            ..Default::default()
        };
        settings.codec_level = self.property(CODEC_LEVEL)?;
        if settings.check().is_err() {
            settings.codec_level = None;
        }
        settings.target_file_size = self.property(TARGET_FILE_SIZE)?.unwrap_or(settings.target_file_size).max(1 << 10);
        Ok(settings)
    }
}
