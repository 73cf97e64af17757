//! The settings of a migration or a load. Each is declared once, in the table below.
//!
//! The table produces [`Settings`], which has a value for every setting, [`SettingOverrides`], which has only those
//! that the operator gave and is parsed from flags, and [`SETTING_SPECS`], from which the console builds its form.

use clap::{Arg, ArgGroup, ArgMatches, Command};
use serde::{Deserialize, Serialize};

use super::choices::*;
use super::setting_types::*;
use super::{LoadMode, LoadOptions, TimestampType, WriteOptions};
use crate::error::{Error, ErrorKind, Result};

/// Describes one setting for the console's form, and converts its value to and from text.
pub struct SettingSpec {
    /// The flag, without its dashes.
    pub flag: &'static str,
    pub help: &'static str,
    /// Describes the default to the operator. It is empty where the default is "off", or the help gives it.
    pub default: &'static str,
    pub input: fn() -> SettingInput,
    pub get: fn(&Settings) -> String,
    /// Parses a value into overrides that contain only this setting.
    pub parse: fn(&str) -> Result<SettingOverrides, String>,
}

macro_rules! settings {
    ($(
        #[doc = $help:literal]
        $(#[serde($($serde:tt)*)])?
        $field:ident: $type:ty = $default:expr, flag $flag:literal $value_name:literal, shown as $shown:literal;
    )*) => {
        /// A value for every setting. It is stored with a run, and in the properties of a table under migration.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct Settings {
            $(
                #[doc = $help]
                $(#[serde($($serde)*)])?
                pub $field: <$type as SettingType>::Value,
            )*
            /// The data file format. It is not in the table of settings, because only `load` has a flag for it.
            pub format: DataFileFormat,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* format: DataFileFormat::default() }
            }
        }

        /// The settings that the operator gave. A field is `Some` even if the given value equals the default.
        #[derive(Clone, Debug, Default)]
        pub struct SettingOverrides {
            $(pub $field: Option<<$type as SettingType>::Value>,)*
        }

        /// Every setting, in the order of the console's form.
        pub static SETTING_SPECS: &[SettingSpec] = &[$(SettingSpec {
            flag: $flag,
            help: $help.trim_ascii(),
            default: $shown,
            input: <$type>::input,
            get: |settings| <$type>::format(&settings.$field),
            parse: |text| Ok(SettingOverrides { $field: Some(<$type>::parse(text)?), ..Default::default() }),
        }),*];

        impl SettingOverrides {
            /// The overrides that turn `before` into `after`.
            pub fn between(before: &Settings, after: &Settings) -> Self {
                Self { $($field: (before.$field != after.$field).then(|| after.$field.to_owned()),)* }
            }

            pub fn is_empty(&self) -> bool {
                    [$(self.$field.is_none()),*].into_iter().all(|is_absent| is_absent)
                }

                /// `base`, with the given settings replaced.
            pub fn apply(self, mut base: Settings) -> Settings {
                // Levels differ between codecs, so a new codec resets the level.
                if self.codec.is_some_and(|codec| codec != base.codec) {
                    base.codec_level = None;
                }
                Settings { $($field: self.$field.unwrap_or(base.$field),)* format: base.format }
            }

            /// The command-line arguments that give these overrides. `--schema` is left out, since its file is not kept.
            pub fn flags(&self) -> Vec<String> {
                let mut arguments = Vec::new();
                $(if let Some(value) = self.$field.as_ref().filter(|_| <$type>::input() != SettingInput::Schema) {
                    arguments.extend(<$type>::arguments($flag, value));
                })*
                arguments
            }
        }

        impl clap::Args for SettingOverrides {
            fn augment_args(command: Command) -> Command {
                command
                    .next_help_heading("Settings")
                    .group(ArgGroup::new(SettingOverrides::GROUP).multiple(true).args([$($flag),*]))
                    $(.arg(<$type>::define_flag(flag_definition($flag, $value_name, $help, $shown))))*
            }

            fn augment_args_for_update(command: Command) -> Command {
                Self::augment_args(command)
            }
        }

        impl clap::FromArgMatches for SettingOverrides {
            fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
                Ok(Self { $($field: <$type>::from_matches(matches, $flag),)* })
            }

            fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
                *self = Self::from_arg_matches(matches)?;
                Ok(())
            }
        }
    };
}

settings! {
    /// What to do with a column or a value that cannot be converted to the destination's type
    incompatible_values: Choice<IncompatibleValues> = IncompatibleValues::Fail,
        flag "incompatible-values" "POLICY", shown as "fail";
    /// What to do with a source column, or nested field, that the destination lacks
    unmatched_source_fields: Choice<UnmatchedSourceFields> = UnmatchedSourceFields::Fail,
        flag "unmatched-source-fields" "POLICY", shown as "fail";
    /// The folder for the table's files
    location: Optional<Folder> = None, flag "location" "URI", shown as "under its database's location";
    /// The destination's schema, as Iceberg JSON or a Hive column list
    schema: Optional<SchemaText> = None, flag "schema" "FILE", shown as "inferred, all optional";
    /// Try narrowing casts and text parsing on each value. Only values that would change count as incompatible
    checked_casts: Switch = false, flag "checked-casts" "BOOL", shown as "";
    /// What to do with digits below a microsecond in a column of microseconds: fail the object, or round down
    #[serde(default = "nanoseconds_of_0_1_0")]
    nanoseconds: Choice<Nanoseconds> = Nanoseconds::Fail, flag "nanoseconds" "POLICY", shown as "fail";
    /// The type that is inferred for Hive's timestamp columns. Athena shows timestamptz as `timestamp with time zone`
    timestamp_type: Optional<Choice<TimestampType>> = None, flag "timestamp-type" "TYPE", shown as "timestamptz if a file has INT96 or a zone";
    /// What to do with an object that is corrupt, in the wrong format or archived. Each sync tries a skipped one again
    bad_objects: Choice<BadObjects> = BadObjects::Fail, flag "bad-objects" "POLICY", shown as "fail";
    /// What to do with data under the table's location that is in no partition
    stray_objects: Optional<Choice<StrayObjects>> = None,
        flag "stray-objects" "POLICY", shown as "fail, but an unpartitioned table's subfolders are read";
    /// Whether rows leave the table when their object leaves the source. Choose keep if a lifecycle rule expires objects
    source_deletes: Choice<SourceDeletes> = SourceDeletes::Mirror, flag "source-deletes" "POLICY", shown as "mirror";
    /// How a sync follows changes to the source's schema
    schema_evolution: Choice<SchemaEvolution> = SchemaEvolution::None, flag "schema-evolution" "MODE", shown as "none";
    /// Migrate only the partitions that meet a SQL condition, such as "day >= '2024-01-01'"
    partitions: Optional<Text> = None, flag "partitions" "EXPR", shown as "all";
    /// Give a column, or a nested field, another name in the table
    rename_columns: TextList = Vec::new(), flag "rename-column" "OLD=NEW", shown as "none";

    /// Leave a column, a nested field or a partition key out of the table
    drop_columns: TextList = Vec::new(), flag "drop-column" "COLUMN", shown as "none";

    /// Compute a column from the source's, such as "day=to_date(dt, 'yyyyMMdd')"
    derive_columns: TextList = Vec::new(), flag "derive-column" "NAME=EXPR", shown as "none";

    /// Add a string column with a JSON object of the values that a policy dropped or set to null in each row
    rescue_column: Optional<Text> = None, flag "rescue-column" "NAME", shown as "none";

    /// Partition by these terms, such as "day(ts)" or "bucket(16, id) AS shard"
    partition_by: TextList = Vec::new(), flag "partition-by" "TERM", shown as "as the source is";
    /// Sort each file by these keys, such as "id" or "ts desc"
    sort_by: TextList = Vec::new(), flag "sort-by" "KEY", shown as "unsorted";
    /// Register the source's files instead of copying them
    in_place: Switch = false, flag "in-place" "BOOL", shown as "";
    /// How data files are compressed
    codec: Choice<Codec> = Codec::Zstd, flag "codec" "CODEC", shown as "zstd";
    /// The compression level: for zstd 1 to 22 [default: 1], for gzip 0 to 9 [default: 6]
    codec_level: Optional<Integer<i32>> = None, flag "codec-level" "LEVEL", shown as "";
    /// Write no dictionary pages
    no_dictionary: Switch = false, flag "no-dictionary" "BOOL", shown as "";
    /// The size that data files are filled to. Small objects are merged
    #[serde(rename = "targetFileSizeBytes")]
    target_file_size: ByteSize = 512 << 20, flag "target-file-size" "SIZE", shown as "512MiB";
    /// Iceberg's format version, 2 or 3. Version 3 keeps nanoseconds, and fewer engines read it
    format_version: FormatVersion = 2, flag "format-version" "VERSION", shown as "2";
    /// The number of snapshots that are kept whatever their age
    min_snapshots: Integer<u32> = 3, flag "min-snapshots" "N", shown as "3";
    /// The age at which the other snapshots expire
    max_snapshot_age_seconds: Seconds = 120 * 3600, flag "max-snapshot-age" "DURATION", shown as "120h";
    /// A folder or S3 prefix that gets a copy of each run's reports
    reports: Optional<Folder> = None, flag "reports" "URI", shown as "none";
    /// Accept, without a review, that Lake Formation's grants do not follow the data
    accept_lake_formation: Switch = false, flag "accept-lake-formation" "BOOL", shown as "";
    /// Copy a source that has SSE-KMS or SSE-C to weaker encryption without a review
    accept_weaker_encryption: Switch = false, flag "accept-weaker-encryption" "BOOL", shown as "";
}

/// Release 0.1.0 stored no such setting, and always rounded.
fn nanoseconds_of_0_1_0() -> Nanoseconds {
    Nanoseconds::Round
}

fn flag_definition(flag: &'static str, value_name: &'static str, help: &str, default: &str) -> Arg {
    let help =
        if default.is_empty() { help.trim().to_owned() } else { format!("{} [default: {default}]", help.trim()) };
    Arg::new(flag).long(flag).value_name(value_name).help(help)
}

impl SettingOverrides {
    /// The id of the clap group that has every setting's flag.
    pub const GROUP: &str = "settings";

    /// Like [`Self::apply`], for settings that the operator chose earlier. Column rules are added to those of `base`,
    /// since replacing them would bring back a dropped column unasked. An empty value clears a setting.
    pub fn apply_to_chosen(mut self, base: Settings) -> Settings {
        for (given, earlier) in [
            (&mut self.rename_columns, &base.rename_columns),
            (&mut self.drop_columns, &base.drop_columns),
            (&mut self.derive_columns, &base.derive_columns),
        ] {
            let Some(given) = given else { continue };
            let mut rules = earlier.clone();
            for rule in given.drain(..) {
                if rule.is_empty() {
                    rules.clear()
                } else if !rules.contains(&rule) {
                    rules.push(rule)
                }
            }
            *given = rules;
        }
        for text in [&mut self.partitions, &mut self.rescue_column].into_iter().flatten() {
            text.take_if(|text| text.is_empty());
        }
        self.apply(base)
    }
}

impl Settings {
    /// The policy for stray objects in a partitioned table.
    pub fn strays(&self) -> StrayObjects {
        self.stray_objects.unwrap_or_default()
    }

    /// Whether the subfolders of an unpartitioned table hold its rows, as they do in Athena.
    pub fn reads_subfolders(&self) -> bool {
        matches!(self.stray_objects, None | Some(StrayObjects::Include))
    }

    /// Whether a migration partitions or sorts the rows differently from the source.
    pub fn changes_layout(&self) -> bool {
        !self.partition_by.is_empty() || !self.sort_by.is_empty()
    }

    /// Whether source partitions may share data files. Removing rows from such a file reads its other objects again, which
    /// is impossible for rows that outlive their object.
    pub fn shares_units(&self) -> bool {
        !self.partition_by.is_empty() && self.source_deletes == SourceDeletes::Mirror
    }

    /// Whether a column is renamed, dropped or derived, or there is a rescue column.
    pub fn maps_columns(&self) -> bool {
        let rules = [&self.rename_columns, &self.drop_columns, &self.derive_columns];
        self.rescue_column.is_some() || rules.iter().any(|rules| !rules.is_empty())
    }

    /// The command-line arguments that give these settings, apart from `--schema`.
    pub fn flags(&self) -> Vec<String> {
        SettingOverrides::between(&Self::default(), self).flags()
    }

    /// Refuses settings that a migration cannot have.
    pub fn check(&self) -> Result<()> {
        self.check_ranges()?;
        if self.in_place && self.changes_layout() {
            return usage("--in-place moves no rows, so it cannot be combined with --partition-by or --sort-by");
        }
        if self.in_place && self.source_deletes == SourceDeletes::Keep {
            return usage("--in-place makes no copy, so it cannot keep the rows of a deleted object");
        }
        Ok(())
    }

    /// Refuses settings that `load` cannot have.
    pub fn check_for_load(&self, load: &LoadOptions) -> Result<()> {
        self.check_ranges()?;
        if self.source_deletes == SourceDeletes::Keep
            || self.stray_objects.is_some()
            || self.partitions.is_some()
            || self.bad_objects == BadObjects::Skip
        {
            return usage(
                "--source-deletes, --stray-objects, --partitions and --bad-objects are for migrations, and a load is all or nothing",
            );
        }
        if self.in_place && (!self.sort_by.is_empty() || self.format != DataFileFormat::Parquet || load.allow_rewrite) {
            return usage("--register writes no data files, so --sort-by, --format and --allow-rewrite do not apply");
        }
        if load.allow_rewrite && self.schema_evolution != SchemaEvolution::Compatible {
            return usage("--allow-rewrite needs --schema-evolution compatible");
        }
        if load.watching && load.mode != LoadMode::Append {
            return usage("--every only appends, since each batch of new files would replace the last");
        }
        Ok(())
    }

    fn check_ranges(&self) -> Result<()> {
        WriteOptions::of(self).check()?;
        if self.in_place && self.maps_columns() {
            return usage("files that stay in place cannot have their columns renamed, dropped, derived or rescued");
        }
        if !matches!(self.format_version, 2 | 3) {
            return usage("--format-version must be 2 or 3");
        }
        if self.min_snapshots == 0 {
            return usage("--min-snapshots must be at least 1");
        }
        Ok(())
    }
}

pub(super) fn usage(message: impl Into<String>) -> Result<()> {
    Err(Error::new(ErrorKind::Usage, message))
}
