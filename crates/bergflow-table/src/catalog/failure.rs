//! Errors paired with what they say about the request's effect, which decides what happens next.

use std::fmt::Display;
use std::time::{Duration, Instant};

use bergflow_storage::RetryPolicy;

use super::error::Reason;
use super::{CatalogError, CommitOutcome, LoadedTable, TableName};

/// An endpoint that takes no connection for this long is more likely mistyped than restarting.
const UNREACHABLE_PATIENCE: Duration = Duration::from_secs(10);
/// Keeps the retries from multiplying a long timeout.
const PATIENCE: Duration = Duration::from_secs(120);
/// Leaves room for a few more tries, however long a wait the server asks for.
const MAX_REQUESTED_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// Not applied, and asking again will not help.
    Refused,
    /// Not sent, for want of a connection.
    Unreachable,
    /// Not applied this time: a lost race, a lock or throttling.
    Contended,
    /// Possibly applied, now or later.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub effect: Effect,
    pub error: CatalogError,
}

impl Failure {
    pub fn already_exists(table: &TableName) -> Self {
        Failure { effect: Effect::Contended, error: Reason::AlreadyExists(table.clone()).into() }
    }

    pub fn outdated(table: &TableName, cause: impl Display) -> Self {
        let reason = Reason::Outdated { table: table.clone(), cause: cause.to_string() };
        Failure { effect: Effect::Contended, error: reason.into() }
    }

    /// Marks a failure of a step that leads up to a commit, and so cannot have changed the table.
    pub fn before_commit(mut self) -> Self {
        if self.effect == Effect::Unknown {
            self.effect = Effect::Contended;
        }
        self
    }
}

impl From<CatalogError> for Failure {
    fn from(error: CatalogError) -> Self {
        Failure { effect: Effect::Refused, error }
    }
}

pub(super) fn outcome_of(
    attempt: Result<LoadedTable, Failure>,
) -> Result<CommitOutcome, CatalogError> {
    match attempt {
        Ok(table) => Ok(CommitOutcome::Committed(table)),
        Err(Failure { effect, error }) => match effect {
            Effect::Refused => Err(error),
            Effect::Unreachable | Effect::Contended => {
                Ok(CommitOutcome::Conflict(error.to_string()))
            }
            Effect::Unknown => Ok(CommitOutcome::Unknown(error.to_string())),
        },
    }
}

/// Paces the attempts at a request that is safe to repeat.
pub(super) struct Backoff {
    policy: RetryPolicy,
    retries_made: u32,
    started: Instant,
    requested_wait: Duration,
}

impl Backoff {
    pub fn start(policy: RetryPolicy) -> Self {
        Backoff { policy, retries_made: 0, started: Instant::now(), requested_wait: Duration::ZERO }
    }

    /// Stretches the next wait to what the server asked for.
    pub fn wait_at_least(&mut self, wait: Duration) {
        self.requested_wait = wait.min(MAX_REQUESTED_WAIT);
    }

    /// Waits until the next attempt is due, or hands the failure back if there is to be none.
    pub async fn wait_after(&mut self, failure: Failure) -> Result<(), Failure> {
        let patience = match failure.effect {
            Effect::Refused => return Err(failure),
            Effect::Unreachable => UNREACHABLE_PATIENCE,
            Effect::Contended | Effect::Unknown => PATIENCE,
        };
        let wait =
            self.policy.wait(self.retries_made).max(std::mem::take(&mut self.requested_wait));
        if self.retries_made >= self.policy.retries || self.started.elapsed() + wait >= patience {
            return Err(failure.before_commit());
        }
        self.retries_made += 1;
        tracing::debug!(error = %failure.error, ?wait, "retrying a catalog request");
        tokio::time::sleep(wait).await;
        Ok(())
    }
}
