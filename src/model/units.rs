//! Durations and storage sizes, as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};

/// Keeps every sum of a time and a duration far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Reads `30s`, `72h`, `1h30m` or `7d`, in any letter case. `1M` is refused, since many tools read it as a month.
pub fn duration(text: &str) -> Result<Duration, String> {
    if text.trim().ends_with('M') && !text.contains(['h', 'H', 'T']) {
        return Err(format!("{text:?} could mean minutes or months: write minutes as 1m, and a month as 30d"));
    }
    let span: Option<Span> = text.trim().to_lowercase().parse().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("{text:?} is not a duration such as 30s, 72h or 7d"))
}

/// `72h`, `1h30m`, `45s`.
pub fn show_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts.iter().filter(|(count, _)| *count > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// In one unit, and never so coarse that it misleads: `9d`, `71h`, `12m`, `90s`.
pub fn show_age(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let unit = [(86_400, 4, 'd'), (3600, 2, 'h'), (60, 2, 'm')]
        .into_iter()
        .find(|(length, least, _)| seconds >= least * length);
    unit.map_or_else(|| format!("{seconds}s"), |(length, _, unit)| format!("{}{unit}", seconds / length))
}

pub fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// How long from `now` until `time`; zero once it has passed.
pub fn until(time: Timestamp, now: Timestamp) -> Duration {
    time.duration_since(now).try_into().unwrap_or_default()
}

pub fn whole_seconds(duration: Duration) -> Duration {
    Duration::from_secs(duration.as_secs())
}

/// RFC 3339, to the second.
pub fn show_time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// The bytes in a Kubernetes quantity such as `10Gi`, `1.5T` or `1e9`.
pub fn quantity(text: &str) -> Option<u64> {
    let (number, factor) = [("Ki", 1), ("Mi", 2), ("Gi", 3), ("Ti", 4), ("Pi", 5), ("Ei", 6)]
        .map(|(suffix, power)| (suffix, 1024f64.powi(power)))
        .into_iter()
        .chain([("m", 1e-3), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12), ("P", 1e15), ("E", 1e18)])
        .find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, factor)))
        .unwrap_or((text, 1.0));
    let bytes = number.parse::<f64>().ok()? * factor;
    (bytes.is_finite() && bytes >= 0.0).then(|| bytes.ceil() as u64)
}

/// `10Gi`, `1.5Ti`.
pub fn show_bytes(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    let amount = (bytes as f64 / 1024f64.powi(power as i32) * 10.0).round() / 10.0;
    format!("{amount}{}", ["B", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize])
}

/// A number of disks, and their capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Tally {
    pub count: usize,
    pub bytes: u64,
}

impl Tally {
    pub fn add(&mut self, bytes: u64) {
        *self = [*self, Self { count: 1, bytes }].into_iter().sum();
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            count: sum.count + part.count,
            bytes: sum.bytes.saturating_add(part.bytes),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_and_refuses_what_has_no_unit() {
        for (text, seconds) in
            [("30s", 30), ("1h30m", 5400), ("7d", 604_800), (" 72H ", 259_200), ("1.5h", 5400), ("1H30M", 5400)]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["72", "-1h", "", "soon", "1mo", "1M", "1d 6M", "99999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert_eq!(show_duration(Duration::from_secs(5400)), "1h30m");
    }

    #[test]
    fn reads_and_shows_sizes() {
        for (text, bytes) in [("10Gi", 10 << 30), ("1.5Ki", 1536), ("2G", 2_000_000_000), ("1e3", 1000), ("1500m", 2)] {
            assert_eq!(quantity(text), Some(bytes), "{text}");
        }
        assert_eq!(quantity("lots"), None);
        assert_eq!([0, 3 << 29, u64::MAX].map(show_bytes), ["0B", "1.5Gi", "16Ei"]);
    }
}
