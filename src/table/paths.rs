//! The names of the files that hiberg writes.
//!
//! Each name carries a tag from the table's UUID, so that our files can be told from others in the same
//! location, and the id of the run that wrote it, so that a dead run's leftovers can be swept.

use iceberg::spec::TableMetadata;

use crate::store::location::{below, last_segment, spelling};

pub struct Paths {
    root: String,
    tag: String,
}

impl Paths {
    pub fn of(metadata: &TableMetadata) -> Self {
        let root = spelling(metadata.location());
        Self { root, tag: format!("{:08x}", metadata.uuid().as_u128() as u32) }
    }

    pub fn data_folder(&self) -> String {
        format!("{}/data", self.root)
    }

    pub fn metadata_folder(&self) -> String {
        format!("{}/metadata", self.root)
    }

    /// What the URI of every data file of ours begins with.
    pub fn data_prefix(&self) -> String {
        format!("{}/data/{}-", self.root, self.tag)
    }

    /// There are no partition folders: Iceberg needs none, and other people's values stay out of paths.
    pub fn run_folder(&self, run: &str) -> String {
        format!("{}{run}", self.data_prefix())
    }

    pub fn new_manifest(&self, run: &str) -> String {
        self.new_avro_file(run, "-m0")
    }

    pub fn new_manifest_list(&self, run: &str) -> String {
        self.new_avro_file(run, "")
    }

    /// In the shape of a UUID, since some stores take only the names that Iceberg's own libraries would give.
    fn new_avro_file(&self, run: &str, suffix: &str) -> String {
        let random = crate::model::random_id(12);
        let (root, tag, [a, b, c]) = (&self.root, &self.tag, [0, 4, 8].map(|at| &random[at..at + 4]));
        format!("{root}/metadata/{tag}-{a}-{b}-{c}-{run}{suffix}.avro")
    }

    /// Readers expect `<version>-<uuid>.metadata.json`, so the tag is the UUID's first group.
    pub fn new_metadata_file(&self, previous: Option<&str>) -> String {
        let version = previous.map_or(0, |previous| metadata_version(previous).map_or(1, |version| version + 1));
        format!(
            "{}/metadata/{version:05}-{}{}.metadata.json",
            self.root,
            self.tag,
            &uuid::Uuid::new_v4().to_string()[8..]
        )
    }

    fn is_our_data_or_avro_file(&self, uri: &str) -> bool {
        let path = below(&self.root, uri).unwrap_or_default();
        let name = path.strip_prefix("data/").or(path.strip_prefix("metadata/").filter(|name| name.ends_with(".avro")));
        name.and_then(|name| name.strip_prefix(&self.tag)).is_some_and(|rest| rest.starts_with('-'))
    }

    pub fn is_our_metadata_file(&self, uri: &str) -> bool {
        let name = below(&self.metadata_folder(), uri).unwrap_or_default();
        name.ends_with(".metadata.json") && name.split('-').nth(1) == Some(&self.tag)
    }

    pub fn is_ours(&self, uri: &str) -> bool {
        self.is_our_data_or_avro_file(uri) || self.is_our_metadata_file(uri)
    }
}

pub fn metadata_version(uri: &str) -> Option<u64> {
    last_segment(uri).split('-').next()?.parse().ok()
}
