//! Sync, rewrite, verify and repair on a local table, each checked by the others.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray};
use bergflow_add_files::{AddFilesConfig, counters};
use bergflow_core::{Collected, Error, Pipeline, Report};
use bergflow_maintain::{FindingKind, SyncFiles, Verify};
use bergflow_table::catalog::TableName;
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

const DAY: i64 = 86_400_000_000;

struct Lake {
    folder: TempDir,
    config: AddFilesConfig,
}

impl Lake {
    fn new(version: u8) -> Self {
        let (folder, mut config) = (TempDir::new().unwrap(), AddFilesConfig::new("db.t"));
        fs::create_dir(folder.path().join("lake")).unwrap();
        let warehouse = folder.path().join("warehouse").display().to_string();
        config.catalog_properties.insert("warehouse".into(), warehouse);
        config.table_properties.insert("format-version".into(), version.to_string());
        config.partition_fields = vec!["day(ts)".into()];
        Self { folder, config }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("lake").join(name)
    }

    fn write(&self, name: &str, times: &[i64]) {
        let column: ArrayRef = Arc::new(TimestampMicrosecondArray::from(times.to_vec()));
        let batch = RecordBatch::try_from_iter([("ts", column)]).unwrap();
        let file = fs::File::create(self.path(name)).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
    }

    fn try_sync(&self) -> Result<Report, Error> {
        let sync = SyncFiles::new([self.path("").display().to_string()], self.config.clone());
        Pipeline::new().workers(2).run(|graph| {
            graph.source(sync.clone())?.added.errors.for_each(|row| Err(Error::failed(row.error)));
            Ok(())
        })
    }

    /// The files added and removed.
    fn sync(&self) -> (u64, u64) {
        let report = self.try_sync().unwrap();
        (report.counter(counters::FILES_COMMITTED), report.counter(counters::FILES_REMOVED))
    }

    fn verify(&self, repair: bool) -> Vec<FindingKind> {
        let (table, found) = (TableName::parse("db.t").unwrap(), Collected::new());
        let run = Pipeline::new().workers(2).run(|graph| {
            let catalog = graph.shared(|| self.config.open_catalog())?;
            let verify =
                Verify::new(&catalog, &table).deep(true).repair(repair).drop_missing(repair);
            graph.source(verify)?.findings.map(|finding| finding.kind).collect(&found);
            Ok(())
        });
        run.unwrap();
        let mut kinds = found.take();
        kinds.sort();
        kinds
    }
}

#[test]
fn a_table_follows_its_folder_and_a_dropped_file_can_come_back() {
    for (version, keep_source_files) in [(1, true), (2, false), (2, true), (3, true)] {
        let mut lake = Lake::new(version);
        lake.config.keep_source_files = keep_source_files;
        ["a.parquet", "b.parquet", "c.parquet"].iter().for_each(|name| lake.write(name, &[1]));
        assert_eq!((lake.sync(), lake.sync()), ((3, 0), (0, 0)));

        fs::remove_file(lake.path("a.parquet")).unwrap();
        lake.write("b.parquet", &[DAY]);
        assert_eq!((lake.sync(), lake.sync()), ((1, 2), (0, 0)));

        lake.write("a.parquet", &[1]);
        assert_eq!(lake.sync(), (1, 0));
        assert_eq!(lake.verify(false), []);
    }
}

#[test]
fn an_empty_folder_drops_nothing() {
    let lake = Lake::new(2);
    lake.write("a.parquet", &[1]);
    lake.sync();
    fs::remove_file(lake.path("a.parquet")).unwrap();
    assert!(lake.try_sync().is_err());
    assert_eq!(lake.verify(false), [FindingKind::MissingFile]);
}

#[test]
fn the_outputs_of_a_rewrite_follow_their_source() {
    let mut lake = Lake::new(2);
    lake.config.rewrite_when_needed = true;
    lake.write("plain.parquet", &[1]);
    lake.write("wide.parquet", &[0, DAY, 2 * DAY, 1]);
    assert_eq!((lake.sync(), lake.sync()), ((4, 0), (0, 0)));
    assert_eq!(lake.verify(false), []);

    lake.write("wide.parquet", &[0, DAY]);
    assert_eq!(lake.sync(), (2, 3));
    fs::remove_file(lake.path("wide.parquet")).unwrap();
    assert_eq!(lake.sync(), (0, 2));
}

#[test]
fn a_repair_leaves_nothing_to_find() {
    for version in 1..=3 {
        let lake = Lake::new(version);
        ["a.parquet", "b.parquet", "c.parquet"].iter().for_each(|name| lake.write(name, &[5]));
        lake.sync();
        fs::remove_file(lake.path("a.parquet")).unwrap();
        lake.write("b.parquet", &[DAY, DAY + 1]);
        let expected = [
            FindingKind::MissingFile,
            FindingKind::WrongSize,
            FindingKind::WrongRowCount,
            FindingKind::WrongPartition,
        ];
        assert_eq!(lake.verify(true), expected);
        assert_eq!(lake.verify(false), []);
    }
}
