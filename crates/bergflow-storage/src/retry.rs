//! Backoff between tries.

use std::time::Duration;

/// How often, and how soon, a request that met a passing fault is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Tries after the first.
    pub retries: u32,
    /// The wait before the first retry.
    pub min_wait: Duration,
    /// The longest wait.
    pub max_wait: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            retries: 10,
            min_wait: Duration::from_millis(100),
            max_wait: Duration::from_secs(10),
        }
    }
}

impl RetryPolicy {
    /// The wait after try number `attempt`, counted from 0.
    ///
    /// It doubles each time, and up to half is taken off at random so that requests which
    /// failed together do not return together. It stays between `min_wait` and `max_wait`.
    pub fn wait(&self, attempt: u32) -> Duration {
        let doubled = self.min_wait.saturating_mul(2u32.saturating_pow(attempt));
        let longest = doubled.min(self.max_wait);
        let shortest = (longest / 2).max(self.min_wait).min(longest);
        rand::random_range(shortest..=longest)
    }
}
