//! The open epoch's acknowledged requests. They are sent again if their stream is lost, and wait
//! on disk so that memory does not grow with the epoch.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bergflow_core::Error;
use bytes::Bytes;

use crate::error::cannot;

#[derive(Clone, Copy)]
pub(super) struct Extent {
    start: u64,
    len: usize,
}

/// The file has no name, so it goes with the process.
#[derive(Default)]
pub(super) struct Spool {
    file: OnceCell<File>,
    len: Cell<u64>,
}

impl Spool {
    pub(super) fn write(&self, bytes: &[u8]) -> Result<Extent, Error> {
        let start = self.len.replace(self.len.get() + bytes.len() as u64);
        self.file()?.write_all_at(bytes, start).map_err(failed)?;
        Ok(Extent { start, len: bytes.len() })
    }

    pub(super) fn read(&self, extent: Extent) -> Result<Bytes, Error> {
        let mut bytes = vec![0; extent.len];
        self.file()?.read_exact_at(&mut bytes, extent.start).map_err(failed)?;
        Ok(bytes.into())
    }

    pub(super) fn clear(&self) -> Result<(), Error> {
        self.len.set(0);
        self.file.get().map_or(Ok(()), |file| file.set_len(0)).map_err(failed)
    }

    fn file(&self) -> Result<&File, Error> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile().map_err(failed)?;
        Ok(self.file.get_or_init(|| file))
    }
}

fn failed(cause: io::Error) -> Error {
    let action = format!("keep unflushed rows in {}", std::env::temp_dir().display());
    cannot(action, format!("{cause}; make room there, or set TMPDIR"))
}
