//! Reading the footers of files that a table has already.

use std::cell::RefCell;

use bergflow_formats::{FactsReader, FileFacts, Step, read_facts};
use bergflow_storage::{Location, Storage, Tail, read_local_tail};

use crate::{ReadFault, with_file};

/// A second request costs far more than these bytes do.
const REMOTE_TAIL_BYTES: u64 = 64 << 10;
const MAX_GUESSED_TAIL_BYTES: u64 = 4 << 20;

/// Reduces files to their facts on one worker, converting each distinct schema once.
pub struct FooterFetcher {
    storage: Storage,
    decoder: RefCell<FactsReader>,
    buffer: RefCell<Vec<u8>>,
}

impl FooterFetcher {
    /// Reads through `storage`.
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone(), decoder: RefCell::default(), buffer: RefCell::default() }
    }

    /// The facts of the file at `location`. For a local Parquet file the future is ready at once,
    /// since reading it here costs less than handing it to another thread.
    pub async fn facts(
        &self,
        location: &Location,
        mut size: Option<u64>,
    ) -> Result<FileFacts, ReadFault> {
        let is_local = location.local_path().is_some();
        let least = if is_local { 0 } else { REMOTE_TAIL_BYTES };
        let mut wanted = self.decoder.borrow().usual_tail().clamp(least, MAX_GUESSED_TAIL_BYTES);
        let (size, tail) = loop {
            let (found, tail, step) = if is_local {
                let mut buffer = self.buffer.borrow_mut();
                let found = read_local_tail(location, wanted as usize, &mut buffer)?;
                let step = self.decoder.borrow_mut().read_tail(location.name(), found, &buffer)?;
                (found, Default::default(), step)
            } else {
                let Tail { size, bytes } = self.storage.read_tail(location, size, wanted).await?;
                let step = self.decoder.borrow_mut().read_tail(location.name(), size, &bytes)?;
                (size, bytes, step)
            };
            match step {
                Step::Done(facts) => return Ok(facts),
                Step::NeedsTail(bytes) => (wanted, size) = (bytes, Some(found)),
                Step::NeedsFile => break (found, tail),
            }
        };
        let name = location.name().to_owned();
        with_file(&self.storage, location, size, tail, move |file| read_facts(&name, file)).await
    }
}
