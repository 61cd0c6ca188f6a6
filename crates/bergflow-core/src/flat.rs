//! A timely container that sends fixed-width records between processes with `abomonation`.
//!
//! That crate is unsound for nested data (RUSTSEC-2021-0120), so it is given only arrays of
//! integers, whose every bit pattern is valid, and only after length and alignment are checked.

use std::io::Write;

use timely::bytes::arc::Bytes;
use timely::container::{Accountable, DrainContainer, PushInto, SizableContainer};
use timely::dataflow::channels::ContainerBytes;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{Exchange, Operator};
use timely::dataflow::{Stream, StreamVec};

use crate::Epoch;

type Record = [u64; 4];

#[derive(Clone, Default)]
struct Flat(Vec<Record>);

pub(crate) fn exchange(stream: StreamVec<'_, Epoch, Record>) -> StreamVec<'_, Epoch, Record> {
    let flat = convert(stream, Flat).exchange(|record: &Record| record[0]);
    convert(flat, |flat| flat.0)
}

fn convert<A, B>(stream: Stream<'_, Epoch, A>, wrap: fn(A) -> B) -> Stream<'_, Epoch, B>
where
    A: timely::Container,
    B: timely::Container,
{
    stream.unary::<timely::container::CapacityContainerBuilder<B>, _, _, _>(
        Pipeline,
        "flat",
        |_, _| {
            move |input, output| {
                input.for_each(|stamp, batch| {
                    output.session(&stamp).give_container(&mut wrap(std::mem::take(batch)))
                });
            }
        },
    )
}

impl Accountable for Flat {
    fn record_count(&self) -> i64 {
        self.0.record_count()
    }
}

impl DrainContainer for Flat {
    type Item<'a> = Record;
    type DrainIter<'a> = std::vec::Drain<'a, Record>;

    fn drain(&mut self) -> Self::DrainIter<'_> {
        self.0.drain(..)
    }
}

impl SizableContainer for Flat {
    fn at_capacity(&self) -> bool {
        self.0.at_capacity()
    }

    fn ensure_capacity(&mut self, stash: &mut Option<Self>) {
        self.0.ensure_capacity(&mut stash.take().map(|flat| flat.0));
    }
}

impl PushInto<Record> for Flat {
    fn push_into(&mut self, record: Record) {
        self.0.push(record);
    }
}

#[allow(unsafe_code)]
impl Flat {
    fn decode(bytes: &[u8]) -> Option<Self> {
        #[repr(align(8))]
        struct Aligned([u8; size_of::<Record>()]);

        let (records, []) = bytes.as_chunks() else { return None };
        let decode = |bytes: &[u8; size_of::<Record>()]| {
            let mut aligned = Aligned(*bytes);
            // SAFETY: the bytes have a record's size and alignment, and any bits make a record.
            unsafe { abomonation::decode::<Record>(&mut aligned.0) }.map(|(record, _)| *record)
        };
        records.iter().map(decode).collect::<Option<_>>().map(Self)
    }

    fn encode(&self, out: &mut impl Write) -> std::io::Result<()> {
        // SAFETY: a record has no padding and no pointer.
        self.0.iter().try_for_each(|record| unsafe { abomonation::encode(record, out) })
    }
}

// The trait has no way to fail but to panic, which the pipeline turns into an error.
#[allow(clippy::expect_used)]
impl ContainerBytes for Flat {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::decode(&bytes).expect("a peer sent part of a record")
    }

    fn length_in_bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        self.encode(writer).expect("timely's buffer is shorter than it was asked to be");
    }
}

#[cfg(test)]
mod tests {
    use super::Flat;

    #[test]
    fn records_decode_at_any_alignment_and_only_when_whole() {
        let flat = Flat(vec![[1, 2, 3, u64::MAX], [5, 6, 7, 8]]);
        for offset in 0..8 {
            let mut bytes = vec![0; offset];
            flat.encode(&mut bytes).unwrap();
            assert_eq!(Flat::decode(&bytes[offset..]).unwrap().0, flat.0);
            assert!(Flat::decode(&bytes[offset + 1..]).is_none());
        }
    }
}
