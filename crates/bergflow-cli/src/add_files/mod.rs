//! `bergflow add-files`.

mod flags;
mod outcome;
mod plan;
mod progress;
mod summary;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bergflow::formats::has_data_suffix;
use bergflow::storage::Location;
use bergflow::table::catalog::{Catalog, TableName};
use bergflow::{
    AddFiles, AddFilesConfig, Boundedness, Error, ErrorHandling, Flow, MatchFiles, Rejection,
    RejectionKind, WatchFiles, WriteJson, counters,
};
use clap::Args;
use serde::{Deserialize, Serialize};

use self::flags::ConfigFlags;
use self::outcome::Collector;
use crate::launch::{Workers, seconds};
use crate::{Ending, lines, terminal};

pub const EXAMPLES: &str = "Examples:
  bergflow add-files lake/ --table db.events
  bergflow add-files lake/ --table db.events --schema-evolution-options ALLOW_FIELD_ADDITION --dry-run
  bergflow add-files 's3://lake/events/**/*.parquet' --table db.events --errors rejected.jsonl \\
      --catalog-properties type=rest --catalog-properties uri=https://catalog.example.com";

#[derive(Args)]
pub struct Arguments {
    /// Files, folders or globs, as paths or URLs (s3://, gs://, abfss://)
    #[arg(value_name = "INPUT", required_unless_present = "files_from")]
    inputs: Vec<String>,

    /// Also take one INPUT per line from this file, or from stdin for `-`
    #[arg(long, value_name = "FILE")]
    files_from: Option<PathBuf>,

    /// Where new tables go, and with no other catalog, the SQLite one [default: warehouse]
    #[arg(long, value_name = "DIR")]
    warehouse: Option<String>,

    /// Write each rejected file here as a line of JSON, and exit with 0 all the same
    #[arg(long, value_name = "FILE")]
    errors: Option<String>,

    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,

    /// Keep running, and register files as they appear. Ctrl-C commits what is complete
    #[arg(long)]
    watch: bool,

    /// With --watch: the time between listings
    #[arg(long, value_name = "S", default_value = "10", value_parser = seconds, requires = "watch")]
    poll_seconds: Duration,

    #[command(flatten)]
    flags: ConfigFlags,

    #[command(flatten)]
    workers: Workers,
}

impl Arguments {
    fn config(&self) -> Result<AddFilesConfig, Error> {
        let mut config = self.flags.config.clone();
        if !self.flags.sets_discovery {
            config.discover_partitions =
                config.location_prefix.is_none() && config.partition_fields.is_empty();
        }
        if let Some(warehouse) = &self.warehouse
            && config
                .catalog_properties
                .insert("warehouse".into(), warehouse.clone())
                .is_some_and(|it| it != *warehouse)
        {
            return Err(Error::config(
                "--warehouse contradicts the catalog property `warehouse`; give one",
            ));
        }
        if let Some(errors) = self.errors.as_deref().filter(|errors| has_data_suffix(errors)) {
            return Err(Error::config(format!(
                "--errors {errors} is named like a data file, and would be overwritten"
            )));
        }
        config.error_handling = self.errors.as_ref().map(|_| ErrorHandling::new("errors"));
        config.check(if self.watch { Boundedness::Unbounded } else { Boundedness::Bounded })?;
        Ok(config)
    }

    fn files(&self, config: &AddFilesConfig, catalog: &Catalog) -> Result<MatchFiles, Error> {
        let list = self.files_from.as_ref().filter(|_| self.workers.is_first_process());
        let listed = list.map(|list| lines::read("--files-from", list)).transpose()?;
        let files = MatchFiles::all(&self.inputs).listed(listed.unwrap_or_default());
        Ok(match TableName::parse(&config.table) {
            Ok(table) if config.path_pattern.is_none() => files.credentials_of(catalog, &table),
            _ => files.storage(catalog.storage().clone()),
        })
    }
}

pub fn main(arguments: Arguments) -> Result<Ending, Error> {
    terminal::start_logging(if arguments.watch { "info" } else { "warn" });
    let started = Instant::now();
    let config = arguments.config()?;
    let catalog = config.open_catalog()?;
    let files = arguments.files(&config, &catalog)?;
    let error_file =
        arguments.errors.as_deref().map(Location::parse).transpose().map_err(Error::config)?;
    let job = serde_json::json!([config, arguments.inputs, arguments.watch]).to_string();
    let pipeline = arguments.workers.pipeline(job)?;
    let is_first = arguments.workers.is_first_process();
    let bar = progress::Bar::start(pipeline.context().counters(), is_first);
    let collector = Collector::new(error_file.is_none() && !config.dry_run);

    let report = arguments.workers.run(pipeline, |graph| {
        let mut found = match arguments.watch {
            true => graph
                .source(WatchFiles::from(files.clone()).poll_interval(arguments.poll_seconds))?,
            false => graph.source(files.clone())?,
        };
        if let Some(error_file) = error_file.clone() {
            found = found.filter(move |file| file.location() != Some(&error_file));
        }
        let added = found.apply(AddFiles::new(config.clone()).catalog(&catalog))?;
        if let Some(path) = &arguments.errors {
            write_errors(added.errors.clone(), path, &config, &catalog)?;
        }
        collector.collect(added);
        Ok(())
    });
    drop(bar);
    let (report, outcome) = (report?, collector.finish());
    if !is_first {
        return Ok(Ending::Complete);
    }
    terminal::print(match (arguments.json, config.dry_run) {
        (true, _) => summary::json(&config, &report, &outcome).to_string(),
        (false, true) => terminal::printable(&plan::text(&report, &outcome)),
        (false, false) => terminal::printable(&summary::text(
            &report,
            &outcome,
            started.elapsed(),
            arguments.errors.as_deref(),
        )),
    })?;
    let unhandled =
        report.counter(counters::FILES_FAILED) > 0 && error_file.is_none() && !config.dry_run;
    Ok(if unhandled { Ending::UnhandledRejections } else { Ending::Complete })
}

/// An error row of a run with one table.
#[derive(Serialize, Deserialize)]
struct ErrorRow {
    file: String,
    error: String,
    kind: RejectionKind,
}

fn write_errors(
    errors: Flow<'_, Rejection>,
    path: &str,
    config: &AddFilesConfig,
    catalog: &Catalog,
) -> Result<(), Error> {
    let sink = WriteJson::new(path).storage(catalog.storage().clone());
    match config.path_pattern {
        Some(_) => errors.apply(sink),
        None => errors
            .map(|Rejection { file, error, kind, .. }| ErrorRow { file, error, kind })
            .apply(sink),
    }
}
