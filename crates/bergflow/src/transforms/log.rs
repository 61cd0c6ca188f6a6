//! `LogForTesting`: a look at the rows as they pass.

use std::sync::Arc;

use bergflow_add_files::ErrorHandling;
use bergflow_core::Error;
use schemars::JsonSchema;
use serde::Deserialize;

use super::infallible;
use super::write_json::json_lines;
use crate::rows::{Ports, SchemaTransform, Step};

const TARGET: &str = "bergflow::rows";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LogForTesting {
    /// The level to log at. It is INFO if left out.
    level: Option<Level>,
    /// Text to put before each row.
    #[serde(default)]
    prefix: String,
    /// Names an error output, as in Beam. It never has a row.
    error_handling: Option<ErrorHandling>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Level {
    Error,
    Info,
    Debug,
}

impl SchemaTransform for LogForTesting {
    const NAME: &'static str = "LogForTesting";
    const SUMMARY: &'static str = "Logs each row as JSON, and passes it on.";

    fn ports(&self) -> Ports {
        infallible::ports(self.error_handling.as_ref())
    }

    fn expand(self, step: &mut Step<'_>) -> Result<(), Error> {
        let Self { level, prefix, error_handling } = self;
        let input = step.input()?;
        let schema = Arc::clone(input.schema());
        step.output(input.map_batches(schema, move |batch| {
            let lines = json_lines(&batch)?;
            for row in String::from_utf8_lossy(&lines).lines() {
                match level.unwrap_or(Level::Info) {
                    Level::Error => tracing::error!(target: TARGET, "{prefix}{row}"),
                    Level::Info => tracing::info!(target: TARGET, "{prefix}{row}"),
                    Level::Debug => tracing::debug!(target: TARGET, "{prefix}{row}"),
                }
            }
            Ok(batch)
        }));
        infallible::give_no_errors(step, error_handling.as_ref())
    }
}
