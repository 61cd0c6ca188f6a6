//! Reads and writes BigQuery tables as Arrow rows.
