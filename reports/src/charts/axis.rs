//! An axis that fits its values, and turns logarithmic when they lie far apart.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use thousands::Separable;

/// Further apart than this, the larger values would flatten the smaller.
const MOST_LINEAR_RATIO: f64 = 5.0;
const TICKS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    Logarithmic,
    /// Logarithmic, with N standing for the percentile that one in N exceeds.
    Percentiles,
}

#[derive(Clone)]
pub(crate) struct Axis {
    title: String,
    range: Range<f64>,
    scale: Scale,
}

fn extent(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let positive = values.into_iter().filter(|&value| value > 0.0 && value.is_finite());
    let widen = |all: Range<f64>, one: Range<f64>| all.start.min(one.start)..all.end.max(one.end);
    positive.map(|value| value..value).reduce(widen).unwrap_or(1.0..1.0)
}

impl Axis {
    pub fn up_to(title: &str, end: f64) -> Self {
        Self { title: title.into(), range: 0.0..extent([end]).end, scale: Scale::Linear }
    }

    /// From 0, unless the values lie far apart.
    pub fn from_zero(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        match extent(values) {
            Range { start, end } if end > MOST_LINEAR_RATIO * start => Self {
                title: title.into(),
                range: start / 2.0..1.3 * end,
                scale: Scale::Logarithmic,
            },
            Range { end, .. } => Self::up_to(title, 1.05 * end),
        }
    }

    /// With a margin on both sides.
    pub fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let Range { start, end } = extent(values);
        let margin = 0.12 * (end - start).max(0.05 * end);
        let (range, scale) = if end > MOST_LINEAR_RATIO * start {
            let factor = (end / start).powf(0.1);
            (start / factor..end * factor, Scale::Logarithmic)
        } else {
            (start - margin..end + margin, Scale::Linear)
        };
        Self { title: title.into(), range, scale }
    }

    pub fn percentiles(title: &str, rarest: f64) -> Self {
        Self { title: title.into(), range: 1.0..rarest.max(10.0), scale: Scale::Percentiles }
    }

    pub fn reaches_down_to(&self, value: f64) -> bool {
        value >= self.range.start
    }

    pub fn title(&self) -> String {
        let note = if self.scale == Scale::Logarithmic { " (log scale)" } else { "" };
        format!("{}{note}", self.title)
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    /// What is off the scale stays at its edge.
    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let Range { start, end } = self.range;
        let scaled = |value: f64| if self.scale == Scale::Linear { value } else { value.ln() };
        let share =
            (scaled(value.clamp(start, end)) - scaled(start)) / (scaled(end) - scaled(start));
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let Range { start, end } = self.range;
        let steps: &[f64] = match self.scale {
            _ if hint.max_num_points() == 0 => return Vec::new(),
            Scale::Linear => return RangedCoordf64::from(start..end).key_points(TICKS),
            Scale::Logarithmic if end / start < 2000.0 => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let decades = start.log10().floor() as i32..=end.log10().floor() as i32;
        let ticks =
            decades.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let median = (self.scale == Scale::Percentiles).then_some(2.0);
        ticks.chain(median).filter(|tick| (start..=end).contains(tick)).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, &value: &f64) -> String {
        let value = if self.scale == Scale::Percentiles { 100.0 - 100.0 / value } else { value };
        // Short forms would hide the differences on a narrow axis.
        let is_wide =
            self.range.end > (1.5 * self.range.start).max(1e5) && self.scale != Scale::Percentiles;
        let (value, suffix) = match value {
            1e9.. if is_wide => (value / 1e9, "G"),
            1e6.. if is_wide => (value / 1e6, "M"),
            1e3.. if is_wide => (value / 1e3, "k"),
            _ => (value, ""),
        };
        let digits = format!("{value:.7}");
        digits.trim_end_matches('0').trim_end_matches('.').separate_with_commas() + suffix
    }
}
