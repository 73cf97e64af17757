//! The sample lake.
