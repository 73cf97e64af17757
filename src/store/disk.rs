//! Files on this machine's disk, made to behave as objects do.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::location::{is_hidden, is_hidden_folder};
use super::{ListScope, Listing, permissions};
use crate::error::{Error, ErrorKind, Result};
use crate::model::ObjectMeta;

/// Stands in for an ETag: it changes whenever the file is written.
fn version(metadata: &Metadata) -> String {
    format!("{:x}.{:x}-{:x}", metadata.mtime(), metadata.mtime_nsec(), metadata.len())
}

pub async fn list(path: &str, scope: ListScope, enough: usize) -> Result<Listing> {
    let mut pending = vec![path.to_owned()];
    spawn_blocking(move || {
        let last_modified = pending.first().and_then(|root| fs::metadata(root).ok()?.modified().ok());
        let mut listing = Listing { last_modified, ..Default::default() };
        while let Some(folder) = pending.pop().filter(|_| listing.objects.len() < enough) {
            for_each_entry(&folder, |name, metadata| {
                listing.last_modified = listing.last_modified.max(metadata.modified().ok());
                if metadata.is_file() {
                    let uri = format!("file://{folder}/{name}");
                    listing.written_at.extend(
                        metadata
                            .modified()
                            .ok()
                            .filter(|_| scope == ListScope::EverythingWithTimes)
                            .map(|at| (uri.clone(), at)),
                    );
                    listing.objects.push(ObjectMeta { uri, etag: version(&metadata), size: metadata.len() });
                } else if metadata.is_dir() && scope == ListScope::Level {
                    listing.folders.push(format!("file://{folder}/{name}"));
                } else if metadata.is_dir() && (scope != ListScope::Tree || !is_hidden_folder(&name)) {
                    pending.push(format!("{folder}/{name}"));
                } else if metadata.is_dir() {
                    listing.hidden_folders.push(format!("file://{folder}/{name}"));
                }
            })?;
        }
        Ok(listing)
    })
    .await?
}

fn for_each_entry(folder: &str, mut take: impl FnMut(String, Metadata)) -> Result<()> {
    let missing = |cause: &io::Error| cause.kind() == io::ErrorKind::NotFound;
    let reader = match fs::read_dir(folder) {
        Err(cause) if missing(&cause) || cause.kind() == io::ErrorKind::NotADirectory => return Ok(()),
        other => other.map_err(|cause| Error::io(folder, cause))?,
    };
    for entry in reader {
        let entry = entry.map_err(|cause| Error::io(folder, cause))?;
        let name = entry.file_name().into_string().map_err(|_| {
            Error::new(ErrorKind::Unsupported, format!("the name of {} is not UTF-8", entry.path().display()))
                .hint("Rename it.")
        })?;
        let metadata = match entry.metadata() {
            Err(cause) if missing(&cause) => continue,
            // A broken link is an error and not a deletion, since its target may be on a disk that is not mounted.
            Ok(link) if link.is_symlink() => match fs::metadata(entry.path()) {
                Err(_) if is_hidden(&name) => continue,
                followed => followed,
            },
            other => other,
        };
        take(name, metadata.map_err(|cause| Error::io(entry.path().display(), cause))?);
    }
    Ok(())
}

pub async fn head(path: &str) -> Result<Option<ObjectMeta>> {
    match tokio::fs::metadata(path).await {
        Ok(metadata) => Ok(metadata.is_file().then(|| ObjectMeta {
            uri: format!("file://{path}"),
            etag: version(&metadata),
            size: metadata.len(),
        })),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(cause) => Err(Error::io(path, cause)),
    }
}

pub async fn read(path: &str, etag: &str, range: Range<u64>) -> Result<Bytes> {
    let path = path.to_owned();
    let etag = etag.to_owned();
    spawn_blocking(move || {
        let attempt = || {
            let mut file = File::open(&path)?;
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            file.seek(io::SeekFrom::Start(range.start))?;
            (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
            Ok((bytes, file.metadata()?))
        };
        let (bytes, afterwards) = attempt().map_err(|cause| Error::io(&path, cause))?;
        if !etag.is_empty() && version(&afterwards) != etag {
            return Err(Error::new(ErrorKind::Changed, format!("{path} has changed")));
        }
        Ok(bytes.into())
    })
    .await?
}

pub async fn delete(path: &str) -> Result<()> {
    match tokio::fs::remove_file(path).await {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::io(path, cause)),
        _ => Ok(()),
    }
}

/// Syncing as a file grows spreads the wait over the whole copy, and reports a full disk early.
const SYNC_BYTES: u64 = 8 << 20;

/// A local file that is being written. It is created by the first write.
pub struct DiskUpload {
    path: PathBuf,
    file: Option<File>,
    unsynced_bytes: u64,
}

impl DiskUpload {
    pub fn new(path: &str) -> Self {
        Self { path: path.into(), file: None, unsynced_bytes: 0 }
    }

    pub async fn send(&mut self, bytes: Bytes, last: bool) -> Result<()> {
        let path = self.path.clone();
        let file = self.file.take();
        self.unsynced_bytes += bytes.len() as u64;
        let syncs = last || self.unsynced_bytes >= SYNC_BYTES;
        if syncs {
            self.unsynced_bytes = 0;
        }
        let written = spawn_blocking(move || {
            let folder = path.parent().unwrap_or(Path::new("/"));
            let mut file = match file {
                Some(file) => file,
                None => permissions::create_file(&path)?,
            };
            file.write_all(&bytes)?;
            if syncs {
                file.sync_data()?;
            }
            if last {
                File::open(folder)?.sync_all()?;
            }
            Ok(file)
        });
        self.file = Some(written.await?.map_err(|cause| Error::io(self.path.display(), cause))?);
        Ok(())
    }

    pub async fn abort(self) {
        let _ = tokio::fs::remove_file(self.path).await;
    }
}
