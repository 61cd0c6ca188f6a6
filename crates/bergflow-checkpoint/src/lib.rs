//! Checkpoints for exactly-once streams.
