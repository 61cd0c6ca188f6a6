//! Reading one stream to its end, however often it is cut.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use arrow_ipc::convert::try_schema_from_ipc_buffer;
use bergflow_core::Error;
use tonic::{Status, Streaming};

use super::session::Share;
use crate::api::read_rows_response::Rows;
use crate::api::{ReadRowsRequest, ReadRowsResponse};
use crate::client::{Channel, routed};
use crate::error::cannot;
use crate::ipc::decode_batch;
use crate::table_id::TableId;
use crate::types::convert_rows;

pub(super) struct StreamReader<'a> {
    channel: &'a Channel,
    table: TableId,
    stream: String,
    served_schema: SchemaRef,
    declared_schema: &'a SchemaRef,
    responses: Option<Streaming<ReadRowsResponse>>,
    /// The rows that have been handed on.
    offset: i64,
}

impl<'a> StreamReader<'a> {
    pub(super) fn new(
        channel: &'a Channel,
        Share { table, stream, schema }: Share,
        declared_schema: &'a SchemaRef,
    ) -> Result<Self, Error> {
        let served = try_schema_from_ipc_buffer(&schema)
            .map_err(|cause| cannot(format_args!("decode the schema of {table}"), cause))?;
        let served_schema = Arc::new(served);
        Ok(Self {
            channel,
            table,
            stream,
            served_schema,
            declared_schema,
            responses: None,
            offset: 0,
        })
    }

    /// The next rows, and the reader of the rest.
    pub(super) async fn next_batch(mut self) -> Result<Option<(RecordBatch, Self)>, Error> {
        let mut backoff = self.channel.client.backoff();
        loop {
            let rows = match self.next_response().await {
                Ok(None) => return Ok(None),
                Ok(Some(response)) => response.rows,
                Err(status) => {
                    self.responses = None;
                    backoff.if_transient(status.into()).await.map_err(|fault| self.error(fault))?;
                    continue;
                }
            };
            let bytes = match rows {
                Some(Rows::ArrowRecordBatch(rows)) => rows.serialized_record_batch,
                Some(Rows::AvroRows(_)) => return Err(self.error("the rows are not in Arrow")),
                // It reports only progress or throttling.
                None => continue,
            };
            if bytes.is_empty() {
                continue;
            }
            let batch =
                decode_batch(&bytes, &self.served_schema).map_err(|cause| self.error(cause))?;
            let batch = convert_rows(&StructArray::from(batch), self.declared_schema)
                .map_err(|misfit| self.error(format!("{misfit}; has the table been altered?")))?;
            if batch.num_rows() > 0 {
                self.offset += batch.num_rows() as i64;
                return Ok(Some((batch, self)));
            }
        }
    }

    async fn next_response(&mut self) -> Result<Option<ReadRowsResponse>, Status> {
        let channel = self.channel;
        let responses = match self.responses.take() {
            Some(responses) => responses,
            None => {
                let request =
                    ReadRowsRequest { read_stream: self.stream.clone(), offset: self.offset };
                let request = routed(request, "read_stream", &self.stream);
                let mut reads = channel.reads();
                channel.in_time(reads.read_rows(request)).await?.into_inner()
            }
        };
        channel.in_time(self.responses.insert(responses).message()).await
    }

    fn error(&self, cause: impl Display) -> Error {
        cannot(format_args!("read {}", self.table), cause)
    }
}
