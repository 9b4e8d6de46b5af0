//! Replay from the record.
