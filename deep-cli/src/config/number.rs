//! Numbers that are checked as they are read, so that a mistake has its line.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A number that is finite and not negative.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Amount(pub f64);

impl Amount {
    pub(super) fn seconds(self) -> Duration {
        Duration::try_from_secs_f64(self.0).unwrap_or(Duration::MAX)
    }
}

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number.is_finite() && number >= 0.0 { Ok(Self(number)) } else { Err("give a number, 0 or more") }
    }
}

/// How long something may take, written in seconds.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "f64")]
pub(super) struct Timeout(Duration);

impl TryFrom<f64> for Timeout {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        // Over a century, and still safe to add to any clock's time.
        let span = Duration::try_from_secs_f64(seconds.clamp(0.0, u32::MAX.into())).ok();
        span.filter(|span| !span.is_zero()).map(Self).ok_or("give a number of seconds above 0")
    }
}

impl From<Timeout> for Duration {
    fn from(timeout: Timeout) -> Self {
        timeout.0
    }
}
