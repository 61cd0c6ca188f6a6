//! Blocking access to a file's bytes, wherever they are.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use crate::{FileFormat, FormatError};

/// A file that can be read at any offset. Calls may block.
pub trait RandomAccess: Send + Sync {
    /// The file's length.
    fn size(&self) -> u64;

    /// Exactly `len` bytes from `offset`. The range is always inside the file.
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Bytes>;
}

impl RandomAccess for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        Ok(self.slice(offset as usize..offset as usize + len))
    }
}

/// A file as the decoders see it. They flatten errors to text, so it keeps storage faults aside:
/// a cut connection must not pass for a corrupt file.
#[derive(Clone)]
pub(crate) struct Source {
    file: Arc<dyn RandomAccess>,
    fault: Arc<Mutex<Option<io::Error>>>,
}

impl Source {
    /// Runs `decode`, turning a decoder's panic on damaged bytes into an error.
    pub(crate) fn decode<T>(
        file: Arc<dyn RandomAccess>,
        format: FileFormat,
        decode: impl FnOnce(&Source) -> Result<T, FormatError>,
    ) -> Result<T, FormatError> {
        let source = Self { file, fault: Arc::default() };
        let result = catch_unwind(AssertUnwindSafe(|| decode(&source)));
        let fault = source.fault.lock().unwrap_or_else(PoisonError::into_inner).take();
        match (fault, result) {
            (Some(fault), _) => Err(fault.into()),
            (None, Ok(Err(FormatError::Io(cause)))) => Err(FormatError::corrupt(format, cause)),
            (None, Ok(result)) => result,
            (None, Err(_)) => Err(FormatError::corrupt(format, "its data cannot be decoded")),
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.file.size()
    }

    /// A range outside the file is refused before anything is allocated.
    pub(crate) fn read(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        if offset.checked_add(len).is_none_or(|end| end > self.size()) {
            return Err(io::Error::other("it points past its own end"));
        }
        if len == 0 {
            return Ok(Bytes::new());
        }
        self.file.read_at(offset, len as usize).map_err(|fault| {
            let kind = fault.kind();
            *self.fault.lock().unwrap_or_else(PoisonError::into_inner) = Some(fault);
            kind.into()
        })
    }
}
