//! Compaction and snapshot expiry.
