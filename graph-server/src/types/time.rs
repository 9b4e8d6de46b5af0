//! Times as clients see them.

use std::time::{Duration, UNIX_EPOCH};

use graph_core::storage::now_ms;

/// The last millisecond that has a four-digit year.
const LAST_MS: u64 = 253_402_300_799_999;

/// In ISO 8601, with an offset: Python before 3.11 does not read a `Z`.
pub(crate) fn time(ms: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_millis(ms.min(LAST_MS));
    humantime::format_rfc3339_millis(time).to_string().replace('Z', "+00:00")
}

/// Reads what [`time`] wrote.
pub(super) fn parse_ms(time: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339(&time.replace("+00:00", "Z")).ok()?;
    u64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()
}

pub(crate) fn now() -> String {
    time(now_ms())
}
