//! Turns results into charts. Each is None if there is nothing to draw.

use anyhow::Result;
use heapsmith_bench::{Benchmark, Figure, Outcome};
use heapsmith_simulator::{AllocatorResult, Basis, Comparison, Misses, Sample};
use heapsmith_sites::{Distribution, Usage};

use super::Chart;
use crate::benchmark::{label, unit};
use crate::charts::{
    Axis, Bars, Line, NEUTRAL, Plot, Point, Strip, bars, colour_of, lines, panels, scatter, strips,
};
use crate::format::units::{MIB, bytes};
use crate::trace::usage::ranges;

const TIME: &str = "time, in allocator calls";

pub(super) fn chart<Part>(
    name: &'static str,
    caption: &str,
    parts: &[Part],
    draw: impl FnOnce(&[Part]) -> Result<String>,
) -> Result<Option<Chart>> {
    let svg = (!parts.is_empty()).then(|| draw(parts)).transpose()?;
    Ok(svg.map(|svg| Chart { name, caption: caption.into(), svg }))
}

/// The current allocator has the colour of the one that it is.
fn colour_key(outcome: &Outcome) -> &str {
    outcome.same_as.as_ref().unwrap_or(&outcome.allocator)
}

pub(super) fn whole_program(benchmark: &Benchmark) -> Result<Option<Chart>> {
    let speed = benchmark.speed_figure();
    let point = |outcome: &Outcome| {
        let interval = |figure: Figure| {
            let found = outcome.estimate(figure)?;
            Some([found.low, found.mean, found.high].map(|it| it / unit(benchmark, figure).1))
        };
        let (x, y) = (interval(speed)?, interval(Figure::PeakMemory)?);
        Some(Point {
            label: label(outcome),
            colour: colour_of(colour_key(outcome)),
            is_filled: true,
            x,
            y,
        })
    };
    let points: Vec<Point> = benchmark.results.iter().filter_map(point).collect();
    let [x, y] = [speed, Figure::PeakMemory].map(|figure| unit(benchmark, figure).0);
    let caption =
        "The real program on each allocator (measured). Bars are 95 % confidence intervals.";
    chart("program", caption, &points, |points| scatter(&x, &y, points))
}

pub(super) fn sizes_and_lifetimes(usage: &Usage) -> Result<Option<Chart>> {
    let blocks = usage.sizes.total();
    let panel = |what: &'static str, values: &Distribution| Bars {
        headings: [what, "blocks"],
        rows: ranges(values, blocks - values.total())
            .map(|(range, count)| (range, NEUTRAL, count))
            .collect(),
    };
    let panels = [panel("size, bytes", &usage.sizes), panel("lifetime, calls", &usage.lifetimes)];
    let caption = "Blocks by size and by lifetime (recorded). Each range starts at half its end.";
    chart("sizes-and-lifetimes", caption, if blocks > 0 { &panels } else { &[] }, bars)
}

/// The allocators that completed a trace.
pub(super) struct Replayed<'a> {
    results: Vec<&'a AllocatorResult>,
    live_bytes: &'a [Sample],
}

fn label_with_basis(result: &AllocatorResult) -> String {
    format!(
        "{}{}",
        result.allocator,
        if result.basis == Basis::Simulated { " (simulated)" } else { "" }
    )
}

fn in_mib(samples: &[Sample]) -> Vec<(f64, f64)> {
    samples.iter().map(|sample| (sample.calls as f64, sample.bytes as f64 / MIB)).collect()
}

impl<'a> Replayed<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        let results = comparison.results.iter().filter(|result| result.failure.is_none());
        Self { results: results.collect(), live_bytes: &comparison.live_bytes }
    }

    /// No two lines of one have the same colour.
    fn panels(&self, points: impl Fn(&AllocatorResult) -> Vec<(f64, f64)>) -> Vec<Vec<Line>> {
        let line = |result: &&AllocatorResult| {
            let (colour, points) = (colour_of(&result.allocator), points(result));
            (!points.is_empty()).then(|| Line { label: label_with_basis(result), colour, points })
        };
        panels(self.results.iter().filter_map(line), |line| line.colour)
    }

    fn time_axis(&self) -> Axis {
        Axis::up_to(TIME, self.live_bytes.last().map_or(0.0, |sample| sample.calls as f64))
    }

    pub fn speed_against_memory(&self) -> Result<Option<Chart>> {
        let point = |result: &&AllocatorResult| {
            let latency = result.latency_ns.as_ref().filter(|latency| latency.mean > 0.0)?;
            let end = |pick: fn(f64, f64) -> f64| {
                latency.round_means.iter().copied().fold(latency.mean, pick)
            };
            Some(Point {
                label: label_with_basis(result),
                colour: colour_of(&result.allocator),
                is_filled: result.basis == Basis::Measured,
                x: [end(f64::min), latency.mean, end(f64::max)],
                y: [result.peak_footprint_bytes as f64 / MIB; 3],
            })
        };
        let points: Vec<Point> = self.results.iter().filter_map(point).collect();
        let caption = "Replay of the trace; the lower left is best. Filled points are measured, with the range of the rounds. \
                       Hollow ones are models, whose times are simulated and compare only with each other's.";
        chart("speed-against-memory", caption, &points, |points| {
            scatter("mean time per call, ns", "peak footprint, MiB", points)
        })
    }

    pub fn footprint(&self) -> Result<Option<Chart>> {
        let live =
            Line { label: "live bytes".into(), colour: NEUTRAL, points: in_mib(self.live_bytes) };
        let plot = |mut lines: Vec<Line>| {
            lines.push(live.clone());
            let peaks =
                lines.iter().map(|line| line.points.iter().map(|it| it.1).fold(0.0, f64::max));
            Plot { x: self.time_axis(), y: Axis::from_zero("footprint, MiB", peaks), lines }
        };
        let plots: Vec<Plot> =
            self.panels(|it| in_mib(&it.footprint)).into_iter().map(plot).collect();
        chart(
            "footprint",
            "The memory that each allocator holds, and the bytes that the program asked for.",
            &plots,
            lines,
        )
    }

    pub fn fragmentation(&self) -> Result<Option<Chart>> {
        let idle = |result: &AllocatorResult| {
            let pairs =
                result.footprint.iter().zip(self.live_bytes).filter(|(held, _)| held.bytes > 0);
            let share =
                |held: u64, live: u64| 100.0 * held.saturating_sub(live) as f64 / held as f64;
            pairs.map(|(held, live)| (held.calls as f64, share(held.bytes, live.bytes))).collect()
        };
        let plot = |lines| Plot {
            x: self.time_axis(),
            y: Axis::up_to("footprint not live, %", 100.0),
            lines,
        };
        let plots: Vec<Plot> = self.panels(idle).into_iter().map(plot).collect();
        let caption = "Fragmentation over time: the share of each footprint that is rounding, metadata or free memory.";
        chart("fragmentation", caption, &plots, lines)
    }

    pub fn latency(&self) -> Result<Option<Chart>> {
        let tail = |result: &AllocatorResult| {
            result
                .latency_ns
                .iter()
                .flat_map(|it| &it.tail)
                .map(|&(rarity, ns)| (rarity, ns.max(1.0)))
                .collect()
        };
        let plot = |lines: Vec<Line>| {
            let points = || lines.iter().flat_map(|line| &line.points);
            let x = Axis::percentiles(
                "percentile of calls",
                points().map(|it| it.0).fold(1.0, f64::max),
            );
            Plot { x, y: Axis::around("time of one call, ns", points().map(|it| it.1)), lines }
        };
        let plots: Vec<Plot> = self.panels(tail).into_iter().map(plot).collect();
        let caption = "Latency out to the slowest calls. Measured times that are finer than the clock are left out, and the far tail includes the machine's own pauses.";
        chart("latency", caption, &plots, lines)
    }

    pub fn misses(&self) -> Result<Option<Chart>> {
        let panel = |what: &'static str, misses: fn(Misses) -> Option<u64>| {
            let row = |it: &&AllocatorResult| {
                Some((it.allocator.clone(), colour_of(&it.allocator), misses(it.misses?)?))
            };
            Bars {
                headings: ["allocator", what],
                rows: self.results.iter().filter_map(row).collect(),
            }
        };
        let mut panels = vec![
            panel("L1 data cache misses", |it| it.l1d_misses),
            panel("data TLB misses", |it| it.dtlb_misses),
        ];
        panels.retain(|panel| !panel.rows.is_empty());
        let caption = "The program's misses under each allocator's addresses (simulated).";
        chart("misses", caption, &panels, bars)
    }

    pub fn heap_maps(&self) -> Result<Option<Chart>> {
        let strip = |result: &&'a AllocatorResult| {
            let (map, colour) = (result.heap_map.as_ref()?, colour_of(&result.allocator));
            Some(Strip {
                label: label_with_basis(result),
                colour,
                note: format!(
                    "{}, {:.0}% rounding",
                    bytes(map.bytes),
                    100.0 * result.fragmentation?.internal_fragmentation
                ),
                shares: &map.used_shares,
            })
        };
        let maps: Vec<Strip> = self.results.iter().filter_map(strip).collect();
        let caption = "Each heap when live bytes peak, stretched to one width. Colour is the share in live blocks, with their rounding; \
                       pale grey is free memory between them. Pages that the allocator does not hold are left out.";
        chart("heap-maps", caption, &maps, strips)
    }
}
