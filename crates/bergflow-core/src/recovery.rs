//! What a restart does to a flow.

/// How much of a flow a checkpoint covers. An operator's outputs follow its inputs, so an operator
/// must not keep covered records from one epoch to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// None of it: a restart may repeat records, or lose them.
    None,
    /// It mixes covered records with others.
    Partial,
    /// All of it: a restart sends exactly the records that were not committed.
    Full,
}

impl Recovery {
    pub(crate) fn merged(self, other: Self) -> Self {
        if self == other { self } else { Self::Partial }
    }
}
