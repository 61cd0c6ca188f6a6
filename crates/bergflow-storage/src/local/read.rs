//! Reads from local files.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};

use bytes::Bytes;
use rustix::fs::{Mode, OFlags};

use super::{path_of, read_error};
use crate::error::{Result, StorageError};
use crate::{FileInfo, Location};

/// Replaces `buffer` with the last `len` bytes of a local file, or all of a shorter one, and
/// returns the file's size. Blocks.
///
/// Reuse the buffer: then nothing is allocated or zeroed.
pub fn read_local_tail(location: &Location, len: usize, buffer: &mut Vec<u8>) -> Result<u64> {
    let (file, size) = open(location)?;
    let len = size.min(len as u64);
    buffer.resize(len as usize, 0);
    file.read_exact_at(buffer, size - len).map_err(|error| read_error(location, &error))?;
    Ok(size)
}

/// The size and age of a local file. Blocks.
pub fn stat_local(location: &Location) -> Result<FileInfo> {
    let metadata = fs::metadata(path_of(location)?);
    let metadata = metadata.map_err(|error| read_error(location, &error))?;
    require_regular(location, &metadata)?;
    Ok(file_info(&metadata))
}

pub(crate) fn read_range(location: &Location, offset: u64, len: u64) -> Result<Bytes> {
    let (file, size) = open(location)?;
    if offset.saturating_add(len) > size {
        return Err(StorageError::shrank(location));
    }
    let mut buffer = vec![0; len as usize];
    file.read_exact_at(&mut buffer, offset).map_err(|error| read_error(location, &error))?;
    Ok(buffer.into())
}

pub(crate) fn read(location: &Location) -> Result<Bytes> {
    let (mut file, _) = open(location)?;
    let mut buffer = Vec::new();
    file.read_to_end(&mut buffer).map_err(|error| read_error(location, &error))?;
    Ok(buffer.into())
}

pub(super) fn file_info(metadata: &Metadata) -> FileInfo {
    let whole_seconds_ms = metadata.mtime().saturating_mul(1000);
    let modified_ms = whole_seconds_ms.saturating_add(metadata.mtime_nsec() / 1_000_000);
    FileInfo { size: metadata.len(), modified_ms }
}

fn open(location: &Location) -> Result<(File, u64)> {
    // Without NONBLOCK, opening a FIFO waits for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let descriptor = rustix::fs::open(path_of(location)?, flags, Mode::empty());
    let file = File::from(descriptor.map_err(|errno| read_error(location, &errno.into()))?);
    let metadata = file.metadata().map_err(|error| read_error(location, &error))?;
    require_regular(location, &metadata)?;
    Ok((file, metadata.len()))
}

fn require_regular(location: &Location, metadata: &Metadata) -> Result<()> {
    if metadata.is_file() {
        return Ok(());
    }
    let cause = if metadata.is_dir() { "it is a folder" } else { "it is not a regular file" };
    Err(StorageError::unreadable(location, cause))
}
