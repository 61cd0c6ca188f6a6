//! The result of a run, for a program or a person.

use std::time::Duration;

use bergflow::{AddFilesConfig, Report, counters};
use serde_json::{Value, json};

use super::outcome::Outcome;
use crate::terminal::count;

pub fn json(config: &AddFilesConfig, report: &Report, outcome: &Outcome) -> Value {
    let mut summary = json!({
        "files_added": report.counter(counters::FILES_COMMITTED),
        "files_skipped": report.counter(counters::FILES_SKIPPED),
        "files_failed": report.counter(counters::FILES_FAILED),
        "files_rewritten": report.counter(counters::FILES_REWRITTEN),
        "records_added": report.counter(counters::RECORDS_COMMITTED),
        "snapshots": outcome.snapshots,
        "schema_changes": outcome.schema_changes,
        "warnings": report.warnings,
        "counters": report.counters,
        "process_counters": report.process_counters,
    });
    if config.dry_run {
        let reports = &outcome.reports;
        summary["dry_run_report"] =
            if config.path_pattern.is_some() { json!(reports) } else { json!(reports.last()) };
    }
    summary
}

pub fn text(
    report: &Report,
    outcome: &Outcome,
    took: Duration,
    error_file: Option<&str>,
) -> String {
    let mut lines = Vec::new();
    for change in &outcome.schema_changes {
        match &change.created {
            Some(table) => {
                let columns = count(table.columns.len() as u64, "column");
                let partitions =
                    Some(table.partition_fields.join(", ")).filter(|fields| !fields.is_empty());
                let partitions = partitions
                    .map(|fields| format!(", partitioned by {fields}"))
                    .unwrap_or_default();
                lines.push(format!("Created {} with {columns}{partitions}", change.table));
            }
            None => lines.push(format!("Changed the schema of {}:", change.table)),
        }
        lines.extend(change.changes.iter().map(|change| format!("  {change}")));
    }
    lines.push(format!(
        "Added {} with {} in {:.2} s",
        count(report.counter(counters::FILES_COMMITTED), "file"),
        count(report.counter(counters::RECORDS_COMMITTED), "row"),
        took.as_secs_f64()
    ));
    for (done, counter) in
        [("Rewrote", counters::FILES_REWRITTEN), ("Removed", counters::FILES_REMOVED)]
    {
        let files = report.counter(counter);
        lines.extend((files > 0).then(|| format!("{done} {}", count(files, "file"))));
    }
    lines.extend(skipped(report).map(|skipped| format!("Skipped {skipped}")));
    let failed = report.counter(counters::FILES_FAILED);
    if failed > 0 {
        let listed_in =
            error_file.map(|file| format!(", all listed in {file}")).unwrap_or_default();
        lines.push(format!("Rejected {}{listed_in}:", count(failed, "file")));
        lines.extend(rejections(outcome));
    }
    lines.extend(
        outcome.metadata.iter().map(|(table, location)| format!("Table {table} is at {location}")),
    );
    lines.join("\n")
}

pub fn skipped(report: &Report) -> Option<String> {
    let skipped = report.counter(counters::FILES_SKIPPED);
    (skipped > 0)
        .then(|| format!("{} already known to the table or given twice", count(skipped, "file")))
}

/// The rejections by cause, with examples.
pub fn rejections(outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for (kind, rejected) in &outcome.rejections {
        lines.push(format!("  {kind}: {}", count(rejected.files, "file")));
        for example in &rejected.examples {
            lines.push(format!(
                "    {}\n      {}",
                example.file,
                example.error.replace('\n', "\n      ")
            ));
        }
        let more = rejected.files - rejected.examples.len() as u64;
        lines.extend((more > 0).then(|| format!("    and {more} more")));
    }
    lines
}
