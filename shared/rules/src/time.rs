//! Instants, to the millisecond.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

pub const SECOND: i64 = 1_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// Between sound clocks.
pub const CLOCK_SKEW_MS: i64 = 5 * SECOND;

/// Milliseconds since 1970. Adding or subtracting an integer moves it by that many milliseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(i64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be an RFC 3339 time between the years 1971 and 2199, such as 2027-01-20T15:29:00Z")]
pub struct BadTime;

impl Time {
    pub const MIN: Time = Time(0);
    /// The last instant of 13 digits, so that stored times sort as text.
    pub const MAX: Time = Time(9_999_999_999_999);
    /// Leaves room on both sides for the cycle around any accepted time.
    const ACCEPTED: std::ops::Range<i64> = 31_536_000_000..7_258_118_400_000;

    pub const fn from_millis(millis: i64) -> Time {
        Time(millis)
    }

    /// `None` outside the years 1971 to 2199.
    pub fn from_seconds(seconds: i64) -> Option<Time> {
        seconds.checked_mul(SECOND).filter(|millis| Self::ACCEPTED.contains(millis)).map(Time)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub const fn seconds(self) -> i64 {
        self.0.div_euclid(SECOND)
    }

    pub const fn floor(self, unit_ms: i64) -> Time {
        Time(self.0 - self.0.rem_euclid(unit_ms))
    }

    pub const fn ceil(self, unit_ms: i64) -> Time {
        Time(self.0 + unit_ms - 1).floor(unit_ms)
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }

    /// The start of a UTC date, or a time that is one.
    pub fn of_date(text: &str) -> Result<Time, &'static str> {
        let time = format!("{text}T00:00:00Z").parse().or_else(|_| text.parse::<Time>()).ok();
        time.filter(|time| *time == time.floor(DAY)).ok_or("must be a UTC date, such as 2027-01-20")
    }

    /// The UTC date, such as `2027-01-20`.
    pub fn date(self) -> String {
        self.utc().date_naive().to_string()
    }

    /// Fixed-width digits that sort in time order.
    pub fn sortable(self) -> String {
        format!("{:013}", self.0.clamp(0, Self::MAX.0))
    }
}

impl<Zone: chrono::TimeZone> From<DateTime<Zone>> for Time {
    fn from(instant: DateTime<Zone>) -> Time {
        Time(instant.timestamp_millis())
    }
}

impl FromStr for Time {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Time, BadTime> {
        let time = Time::from(DateTime::parse_from_rfc3339(text).map_err(|_| BadTime)?);
        Self::ACCEPTED.contains(&time.0).then_some(time).ok_or(BadTime)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Add<i64> for Time {
    type Output = Time;

    fn add(self, millis: i64) -> Time {
        Time(self.0.saturating_add(millis))
    }
}

impl Sub<i64> for Time {
    type Output = Time;

    fn sub(self, millis: i64) -> Time {
        Time(self.0.saturating_sub(millis))
    }
}

impl Sub for Time {
    type Output = i64;

    fn sub(self, earlier: Time) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A half-open stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time < self.end
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    /// The time that both cover; it may be empty.
    pub fn within(self, other: Span) -> Span {
        Span { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// `spans` without the time that this covers.
    pub fn cut_from(self, spans: Vec<Span>) -> Vec<Span> {
        let halves = |span: Span| match span.overlaps(self) {
            true => vec![Span { start: span.start, end: self.start }, Span { start: self.end, end: span.end }],
            false => vec![span],
        };
        spans.into_iter().flat_map(halves).filter(|span| !span.is_empty()).collect()
    }

    pub fn overlaps(self, other: Span) -> bool {
        !self.within(other).is_empty()
    }
}
