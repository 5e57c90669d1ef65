//! Numbers as a table shows them.

use bytesize::ByteSize;
use thousands::Separable;

pub(crate) const MIB: f64 = 1024.0 * 1024.0;

pub(crate) fn bytes(count: u64) -> String {
    format!("{:.2}", ByteSize(count).display().iec())
}

pub(crate) fn whole_bytes(count: u64) -> String {
    format!("{:.0}", ByteSize(count).display().iec())
}

pub(crate) fn count(value: u64) -> String {
    value.separate_with_commas()
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(crate) fn nanoseconds(value: f64) -> String {
    count(value.round() as u64)
}

/// In the unit that suits it.
pub(crate) fn duration(ns: f64) -> String {
    match ns {
        ..1e3 => format!("{ns:.0} ns"),
        1e3..1e6 => format!("{:.1} µs", ns / 1e3),
        1e6..1e9 => format!("{:.2} ms", ns / 1e6),
        _ => format!("{:.2} s", ns / 1e9),
    }
}
