//! A stretch of time in the register. Its ends are TOML's dates and times, or the same in quotes.

use std::ops::Range;

use gapless_model::Timestamp;
use serde::Deserialize;

use crate::time::{Written, from_iso};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Period {
    from: Option<toml::Value>,
    to: Option<toml::Value>,
    /// For ends that state no offset.
    timezone: Option<String>,
}

impl Period {
    pub(crate) fn range(self) -> Result<Range<Timestamp>, String> {
        let read = |end: &Option<toml::Value>, open| end.as_ref().map_or(Ok(open), |end| self.time(end));
        let range = read(&self.from, Timestamp::MIN)?..read(&self.to, Timestamp::MAX)?;
        if range.is_empty() {
            Err(format!("a period ends at {}, no later than it begins", range.end))
        } else {
            Ok(range)
        }
    }

    fn time(&self, end: &toml::Value) -> Result<Timestamp, String> {
        let text =
            end.as_str().map_or_else(|| end.as_datetime().map(ToString::to_string).unwrap_or_default(), Into::into);
        match from_iso(&text)
            .map_err(|_| format!("{text:?} is not a time such as 2026-03-01 or 2026-03-01T08:00:00+01:00"))?
        {
            Written::Instant(instant) => Ok(instant),
            Written::Local(local) => {
                let zoned =
                    local.in_tz(self.timezone.as_deref().unwrap_or("UTC")).map_err(|error| error.to_string())?;
                zoned.timestamp().try_into().map_err(|refusal: gapless_model::Refusal| refusal.cause)
            }
        }
    }
}
