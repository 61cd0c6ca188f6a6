//! Reading each file's footer, once.

use std::cell::{Cell, RefCell};

use bergflow_core::operator::Output;
use bergflow_core::{Counter, Error, Flow, Transform};
use bergflow_formats::{FactsReader, FileFacts, Step, read_facts};
use bergflow_storage::{Storage, Tail, read_local_tail};
use bergflow_table::records::Candidate;
use bergflow_table::{ReadFault, Rejection, counters, with_file};
use bytes::Bytes;

use crate::NewFile;

/// A second request costs far more than these bytes do.
const REMOTE_TAIL_BYTES: u64 = 64 << 10;
const MAX_GUESSED_TAIL_BYTES: u64 = 4 << 20;

/// Reduces each file to its facts, on the worker that holds it.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReadFooters {
    storage: Storage,
}

/// The outputs of [`ReadFooters`].
#[non_exhaustive]
pub struct Footers<'s> {
    /// The files that could be read.
    pub files: Flow<'s, Candidate>,
    /// The others.
    pub errors: Flow<'s, Rejection>,
}

impl ReadFooters {
    /// Reads through `storage`, with as many requests in flight as it allows.
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.clone() }
    }
}

impl<'s> Transform<'s, NewFile> for ReadFooters {
    type Output = Footers<'s>;

    fn expand(self, input: Flow<'s, NewFile>) -> Result<Footers<'s>, Error> {
        let context = input.graph().context().clone();
        let mut operator = input.graph().operator("read footers");
        let mut input = operator.weighed_input(input, NewFile::byte_len);
        let (files, file_flow) = operator.output();
        let (errors, error_flow) = operator.output();
        let reader = Reader {
            storage: self.storage,
            decoder: RefCell::default(),
            buffer: Cell::default(),
            files,
            errors,
            read: [counters::FOOTERS_READ, counters::FILES_READ].map(|name| context.counter(name)),
            decoded: context.counter(counters::SCHEMAS_EMITTED),
            failed: context.counter(counters::FOOTER_READ_ERRORS),
            unreported: Cell::new(0),
        };
        operator.build(async move |mut epochs| {
            let reader = &reader;
            while epochs.next().await.is_some() {
                let start = |file: NewFile| match reader.read_local(&file).transpose() {
                    Some(facts) => reader.finish(file, facts).map(|()| None),
                    None => Ok(Some(async move {
                        let facts = reader.read(&file).await;
                        reader.finish(file, facts)?;
                        reader.report();
                        Ok(())
                    })),
                };
                input.for_each_concurrent(&epochs, reader.storage.max_in_flight(), start).await?;
                reader.report();
            }
            Ok(())
        });
        Ok(Footers { files: file_flow, errors: error_flow })
    }
}

struct Reader {
    storage: Storage,
    decoder: RefCell<FactsReader>,
    buffer: Cell<Vec<u8>>,
    files: Output<Candidate>,
    errors: Output<Rejection>,
    read: [Counter; 2],
    decoded: Counter,
    failed: Counter,
    /// Files decoded since the counters, which all workers share, were last touched.
    unreported: Cell<u64>,
}

impl Reader {
    /// Reads a local Parquet file on this thread, which costs less than handing it to another.
    fn read_local(&self, file: &NewFile) -> Result<Option<FileFacts>, ReadFault> {
        if file.location.local_path().is_none() {
            return Ok(None);
        }
        let (mut decoder, mut buffer) = (self.decoder.borrow_mut(), self.buffer.take());
        let mut wanted = decoder.usual_tail().min(MAX_GUESSED_TAIL_BYTES);
        let facts = loop {
            let size = read_local_tail(&file.location, wanted as usize, &mut buffer)?;
            match decoder.read_tail(file.location.name(), size, &buffer)? {
                Step::Done(facts) => break Some(facts),
                Step::NeedsTail(bytes) => wanted = bytes,
                Step::NeedsFile => break None,
            }
        };
        self.buffer.set(buffer);
        Ok(facts)
    }

    async fn read(&self, file: &NewFile) -> Result<FileFacts, ReadFault> {
        let (location, mut size) = (&file.location, file.size);
        let mut wanted =
            self.decoder.borrow().usual_tail().clamp(REMOTE_TAIL_BYTES, MAX_GUESSED_TAIL_BYTES);
        let (size, tail): (u64, Bytes) = loop {
            let Tail { size: found, bytes } =
                self.storage.read_tail(location, size, wanted).await?;
            match self.decoder.borrow_mut().read_tail(location.name(), found, &bytes)? {
                Step::Done(facts) => return Ok(facts),
                Step::NeedsTail(bytes) => (wanted, size) = (bytes, Some(found)),
                Step::NeedsFile => break (found, bytes),
            }
        };
        let name = location.name().to_owned();
        with_file(&self.storage, location, size, tail, move |file| read_facts(&name, file)).await
    }

    fn finish(&self, file: NewFile, facts: Result<FileFacts, ReadFault>) -> Result<(), Error> {
        match facts {
            Ok(facts) => {
                let mut candidate = Candidate::new(file.location, facts, file.target);
                candidate.root_len = file.root_len.map(|len| len as usize);
                self.files.give(candidate);
                self.unreported.set(self.unreported.get() + 1);
                if self.unreported.get() == 256 {
                    self.report();
                }
            }
            Err(ReadFault::File(fault)) => {
                self.errors.give(fault.of(&file.location, &file.target.view.name));
                self.read.iter().chain([&self.failed]).for_each(|counter| counter.add(1));
            }
            Err(ReadFault::Run(cause)) => return Err(Error::failed(cause)),
        }
        Ok(())
    }

    fn report(&self) {
        let files = self.unreported.take();
        self.read.iter().chain([&self.decoded]).for_each(|counter| counter.add(files));
    }
}
