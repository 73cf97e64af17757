//! The files of a table that any engine may have written: in any partition spec, and with delete files among them.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{
    ManifestContentType, ManifestFile, ManifestStatus, NestedFieldRef, PartitionSpecRef, SchemaRef, StructType,
    TableMetadata,
};

use super::{Table, damaged, manifest_read};
use crate::error::{Error, Result};
use crate::model::DataFile;
use crate::schema::StoredValue;

/// The column of a position delete file that names data files.
pub const FILE_PATH_ID: i32 = 2_147_483_546;

/// A live file of the current snapshot.
#[derive(Clone, Debug)]
pub struct LiveEntry {
    /// The file. [`Table::live_entries`] leaves out the metrics of the table's columns.
    pub file: DataFile,
    pub spec_id: i32,
    pub sequence_number: i64,
    pub is_delete_file: bool,
}

/// Encodes a file's partition values again in the types of `partition_type`, which may have been promoted since.
pub fn promoted(partition: &[Option<Vec<u8>>], partition_type: &StructType) -> Vec<Option<Vec<u8>>> {
    let promote = |(stored, field): (&Option<Vec<u8>>, &NestedFieldRef)| {
        let value =
            stored.as_ref().and_then(|bytes| StoredValue::from_bytes(bytes, field.field_type.as_primitive_type()?));
        value.map(|value| value.to_bytes()).or_else(|| stored.clone())
    };
    partition.iter().zip(partition_type.fields()).map(promote).collect()
}

/// A spec, and the latest schema that has all of its columns.
pub fn spec_and_schema(table: &TableMetadata, spec_id: i32) -> Result<(&PartitionSpecRef, &SchemaRef)> {
    let unknown = || Error::internal("a manifest has an unknown partition spec");
    let spec = table.partition_spec_by_id(spec_id).ok_or_else(unknown)?;
    let fits = |schema: &&SchemaRef| spec.fields().iter().all(|field| schema.field_by_id(field.source_id).is_some());
    let earlier = || table.schemas_iter().filter(fits).max_by_key(|schema| schema.schema_id());
    Ok((spec, Some(table.current_schema()).filter(fits).or_else(earlier).ok_or_else(unknown)?))
}

impl Table {
    /// The live files of the current snapshot, in the order in which they were added. Equal partition values have equal
    /// bytes, even after a type promotion.
    pub async fn live_entries(&self) -> Result<Vec<LiveEntry>> {
        self.live_entries_in(self.current_manifests().await?).await
    }

    /// As [`Table::live_entries`], for some manifests of any snapshot.
    pub async fn live_entries_in(&self, manifests: Vec<ManifestFile>) -> Result<Vec<LiveEntry>> {
        let read = |manifest: iceberg::spec::ManifestFile| async move {
            let (spec, schema) = spec_and_schema(self.metadata(), manifest.partition_spec_id)?;
            let types = spec.partition_type(schema)?;
            let live =
                self.entries(&manifest).await?.into_iter().filter(|entry| entry.status != ManifestStatus::Deleted);
            let files = live.map(|entry| {
                let DataFile { path, format, partition, rows, bytes, sort_order_id, first_row_id, deletes, .. } =
                    entry.file;
                let partition = promoted(&partition, &types);
                let [lower_bounds, upper_bounds] = [entry.file.lower_bounds, entry.file.upper_bounds]
                    .map(|bounds| bounds.iter().filter(|(id, _)| *id == FILE_PATH_ID).cloned().collect());
                LiveEntry {
                    file: DataFile {
                        path,
                        format,
                        partition,
                        rows,
                        bytes,
                        sort_order_id,
                        first_row_id,
                        lower_bounds,
                        upper_bounds,
                        deletes,
                        ..Default::default()
                    },
                    spec_id: manifest.partition_spec_id,
                    sequence_number: entry.sequence_numbers.map_or(0, |(data, _)| data),
                    is_delete_file: manifest.content == ManifestContentType::Deletes,
                }
            });
            Ok::<Vec<_>, Error>(files.collect())
        };
        let mut files = futures::stream::iter(manifests).map(read).buffered(4).try_concat().await?;
        files.sort_by_key(|file| file.sequence_number);
        Ok(files)
    }

    /// The live files of one manifest, with their metrics. Each is decoded only when it is asked for.
    pub async fn scan_manifest(
        &self,
        manifest: &ManifestFile,
    ) -> Result<impl Iterator<Item = Result<LiveEntry>> + use<>> {
        let ManifestFile { manifest_path: path, partition_spec_id: spec_id, content, .. } = manifest.clone();
        let (spec, schema) = spec_and_schema(self.metadata(), spec_id)?;
        let types = spec.partition_type(schema)?;
        let bytes = self.store().get(&path).await.map_err(Error::on_destination)?;
        let entries = manifest_read::entries(std::io::Cursor::new(bytes), manifest.clone())
            .map_err(|cause| damaged(&path, cause))?;
        let live = entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.status == ManifestStatus::Deleted));
        Ok(live.map(move |entry| {
            let mut entry = entry.map_err(|cause| damaged(&path, cause))?;
            entry.file.partition = promoted(&entry.file.partition, &types);
            let sequence_number = entry.sequence_numbers.map_or(0, |(data, _)| data);
            Ok(LiveEntry {
                file: entry.file,
                spec_id,
                sequence_number,
                is_delete_file: content == ManifestContentType::Deletes,
            })
        }))
    }

    /// The files of the current snapshot that are missing, or are not the size that their manifest says.
    pub async fn missing_files(&self) -> Result<Vec<String>> {
        let Some(current_snapshot) = self.metadata().current_snapshot() else { return Ok(Vec::new()) };
        let manifests = self.live_files(&self.manifest_list(current_snapshot).await?).await?;
        let files = || manifests.iter().flat_map(|files| files.iter());
        let folder = super::paths::TablePaths::of(self.metadata()).data_folder();
        let uris = files().map(|file| file.path.clone()).collect();
        let sizes = self.store().sizes(&folder, uris).await.map_err(Error::on_destination)?;
        let missing =
            files().filter(|file| sizes.get(&crate::store::location::canonical(&file.path)) != Some(&file.bytes));
        Ok(missing.map(|file| file.path.clone()).collect())
    }

    /// The ids of the partition specs that any snapshot's manifests use.
    pub async fn specs_in_use(&self) -> Result<BTreeSet<i32>> {
        let read = |snapshot: iceberg::spec::SnapshotRef| async move {
            Ok::<BTreeSet<_>, Error>(
                self.manifest_list(&snapshot).await?.iter().map(|manifest| manifest.partition_spec_id).collect(),
            )
        };
        let snapshots = self.metadata().snapshots().cloned().collect::<Vec<_>>();
        futures::stream::iter(snapshots).map(read).buffer_unordered(16).try_concat().await
    }
}
