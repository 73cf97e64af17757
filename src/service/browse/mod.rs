//! What the console reads.
