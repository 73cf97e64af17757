//! Edits and maintenance.
