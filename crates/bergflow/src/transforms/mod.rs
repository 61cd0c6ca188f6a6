//! The standard transforms, under Beam's names and keys.

mod add_files;
#[cfg(feature = "bigquery")]
mod bigquery;
mod create;
mod file_rows;
mod files;
mod flatten;
mod infallible;
mod json_shape;
mod log;
mod map_to_fields;
mod match_all;
mod read_json;
mod read_parquet;
mod reader;
mod walk;
mod watch_files;
mod write_json;
mod write_parquet;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .register::<bergflow_add_files::AddFilesConfig>()
        .register::<create::Create>()
        .register::<flatten::Flatten>()
        .register::<log::LogForTesting>()
        .register::<map_to_fields::MapToFields>()
        .register::<match_all::MatchAll>()
        .register::<read_json::ReadFromJson>()
        .register::<read_parquet::ReadFromParquet>()
        .register::<watch_files::WatchFiles>()
        .register::<write_json::WriteToJson>()
        .register::<write_parquet::WriteToParquet>();
    #[cfg(feature = "bigquery")]
    registry
        .register::<bergflow_bigquery::ReadConfig>()
        .register::<bergflow_bigquery::WriteConfig>();
}
