//! An object that is written in pieces, to S3 or to disk.

use std::sync::Arc;

use bytes::Bytes;

use super::location::Place;
use super::{Store, Traffic, disk, s3_upload};
use crate::error::Result;

pub struct Upload {
    traffic: Arc<Traffic>,
    target: Target,
}

enum Target {
    Disk(disk::Upload),
    S3(Box<s3_upload::Upload>),
}

impl Store {
    /// Begins an object of about `expected_size` bytes, to be written in pieces.
    pub fn upload(&self, uri: &str, expected_size: u64) -> Result<Upload> {
        let target = match Place::of(uri)? {
            Place::Disk(path) => Target::Disk(disk::Upload::new(path)),
            Place::S3 { bucket, key } => {
                Target::S3(Box::new(s3_upload::Upload::new(self.aws.clone(), bucket, key, expected_size)))
            }
        };
        Ok(Upload { traffic: self.aws.traffic.clone(), target })
    }

    /// Writes metadata. It counts against the limit on bandwidth but goes ahead of the data that waits for its turn, or
    /// each write of a commit would wait behind all of that.
    pub async fn put(&self, uri: &str, bytes: Bytes) -> Result<()> {
        self.aws.traffic.charge(bytes.len() as u64);
        self.upload(uri, bytes.len() as u64)?.send(bytes, true).await
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.traffic.pace(bytes.len() as u64).await;
        self.send(bytes, false).await
    }

    /// Writes the last bytes. The object is durable once this returns.
    pub async fn finish(&mut self, bytes: Bytes) -> Result<()> {
        self.traffic.pace(bytes.len() as u64).await;
        self.send(bytes, true).await
    }

    async fn send(&mut self, bytes: Bytes, last: bool) -> Result<()> {
        let length = bytes.len() as u64;
        match &mut self.target {
            Target::Disk(upload) => upload.send(bytes, last).await?,
            Target::S3(upload) => upload.send(bytes, last).await?,
        }
        self.traffic.count_written(length);
        Ok(())
    }

    /// Discards what was written. Whatever this fails to remove, a later sweep finds.
    pub async fn abort(self) {
        match self.target {
            Target::Disk(upload) => upload.abort().await,
            Target::S3(upload) => upload.abort().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::store::{Aws, location};

    #[tokio::test]
    async fn metadata_does_not_wait_behind_data_for_bandwidth() {
        let (folder, traffic) = (tempfile::tempdir().unwrap(), Arc::new(Traffic::default()));
        let uri = location::of_path(&folder.path().join("manifest")).unwrap();
        let store = Store::new(Arc::new(Aws::new(Default::default(), traffic.clone())));
        traffic.limit_bandwidth(Some(1));
        let a_day_of_data = traffic.charge(86_400).unwrap();
        tokio::time::timeout(Duration::from_secs(600), store.put(&uri, "abc".into())).await.unwrap().unwrap();
        assert_eq!(store.get(&uri).await.unwrap(), "abc");
        assert_eq!(traffic.charge(0), Some(a_day_of_data + Duration::from_secs(3)));
    }
}
