//! A moment of a trace, as a user names it.

use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Problem, Trace};

/// A moment that does not depend on the allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// After so many calls.
    Call(u64),
    /// So long after the start.
    Time(Duration),
    /// When live bytes first peak.
    Peak,
    /// When the trace ends.
    End,
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        match (text.as_str(), text.replace(',', "").parse()) {
            ("peak", _) => Ok(Self::Peak),
            ("end", _) => Ok(Self::End),
            (_, Ok(calls)) => Ok(Self::Call(calls)),
            _ => humantime::parse_duration(&text)
                .map(Self::Time)
                .map_err(|_| "give a time such as 90s or 1.5s, the number of a call, peak or end"),
        }
    }
}

impl When {
    /// Fails if `trace` has no such moment.
    pub fn check(self, trace: &Trace) -> Result<(), Error> {
        let (summary, calls) = (trace.summary(), trace.summary().calls());
        let reason = match (self, summary.duration_microseconds.map(Duration::from_micros)) {
            (Self::Call(call), _) if call > calls => {
                format!("there is no call {call}, only {calls}")
            }
            (Self::Time(_), None) => "the trace has no clock; name a call, peak or end".into(),
            (Self::Time(time), Some(all)) if time > all => {
                format!("{time:?} is past its end, at {all:?}")
            }
            _ => return Ok(()),
        };
        Err(Problem::NoSuchMoment(reason).in_file(trace.path()))
    }

    /// The calls made by then, if that is what defines it.
    pub fn calls(self, trace: &Trace) -> Option<u64> {
        match self {
            Self::Call(calls) => Some(calls),
            Self::Peak => Some(trace.summary().calls_at_peak),
            Self::Time(_) | Self::End => None,
        }
    }
}
