//! Single Arrow IPC messages, which is how the Storage API carries schemas and rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_ipc::reader::read_record_batch;
use arrow_ipc::root_as_message;
use arrow_ipc::writer::StreamWriter;
use bytes::Bytes;

const CONTINUATION: [u8; 4] = [0xff; 4];

pub(crate) fn encode_schema(schema: &Schema) -> Result<Bytes, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    Ok(std::mem::take(writer.get_mut()).into())
}

/// The batch must have no dictionary, which would take a message of its own.
pub(crate) fn encode_batch(batch: &RecordBatch) -> Result<Bytes, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.get_mut().clear();
    writer.write(batch)?;
    Ok(std::mem::take(writer.get_mut()).into())
}

pub(crate) fn decode_batch(bytes: &Bytes, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let malformed = || ArrowError::IpcError("the message is not a record batch".to_owned());
    let framed = bytes.strip_prefix(&CONTINUATION).unwrap_or(&bytes[..]);
    let (len, rest) = framed.split_first_chunk::<4>().ok_or_else(malformed)?;
    let (header, body) =
        rest.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or_else(malformed)?;
    let message = root_as_message(header).map_err(|_| malformed())?;
    let batch = message.header_as_record_batch().ok_or_else(malformed)?;
    if message.bodyLength() > body.len() as i64 {
        return Err(malformed());
    }
    let body = Buffer::from(bytes.slice(bytes.len() - body.len()..));
    read_record_batch(&body, batch, Arc::clone(schema), &HashMap::new(), None, &message.version())
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, StringArray};
    use arrow_ipc::convert::try_schema_from_ipc_buffer;

    use super::*;

    #[test]
    fn a_slice_survives_and_a_cut_message_is_an_error() {
        let words: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("c")]));
        let batch = RecordBatch::try_from_iter([("word", words)]).unwrap().slice(1, 2);
        let schema = encode_schema(batch.schema_ref()).unwrap();
        let schema = Arc::new(try_schema_from_ipc_buffer(&schema).unwrap());
        let bytes = encode_batch(&batch).unwrap();
        assert_eq!(decode_batch(&bytes, &schema).unwrap(), batch);
        assert!((0..bytes.len()).all(|len| decode_batch(&bytes.slice(..len), &schema).is_err()));
    }
}
