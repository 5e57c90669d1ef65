//! Charts as SVG.

use anyhow::Result;
use heapsmith_simulator::{Basis, Comparison, Sample};
use plotters::prelude::*;

const MIB: f64 = 1024.0 * 1024.0;
/// Okabe and Ito's palette for colour-blind readers, less its black.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(240, 228, 66),
];
/// A footprint further above live bytes than this would flatten all the other lines.
const MOST_TIMES_LIVE: f64 = 3.0;

fn points(samples: &[Sample], ceiling: f64) -> Vec<(f64, f64)> {
    let points =
        samples.iter().map(|sample| (sample.calls as f64 / 1e6, sample.bytes as f64 / MIB));
    points.take_while(|&(_, mib)| mib <= ceiling).collect()
}

fn highest(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| sample.bytes).max().unwrap_or(0) as f64 / MIB
}

/// Each allocator's footprint over the trace, against live bytes.
pub(crate) fn footprint_over_time(comparison: &Comparison) -> Result<String> {
    let live = highest(&comparison.live_bytes);
    let peaks = comparison.results.iter().map(|result| highest(&result.footprint));
    let ceiling = 1.05
        * peaks
            .filter(|&peak| peak <= MOST_TIMES_LIVE * live + 1.0)
            .fold(live.max(0.001), f64::max);
    let million_calls = comparison.live_bytes.last().map_or(1, |sample| sample.calls) as f64 / 1e6;

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (900, 440)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..million_calls, 0.0..ceiling)?;
    (chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 16)))
        .x_desc("calls, millions")
        .y_desc("footprint, MiB")
        .draw()?;

    let allocators =
        comparison.results.iter().zip(COLOURS.iter().cycle()).map(|(result, &colour)| {
            let simulated = if result.basis == Basis::Simulated { " (simulated)" } else { "" };
            (format!("{}{simulated}", result.allocator), &result.footprint, colour)
        });
    for (name, samples, colour) in
        allocators.chain([("live bytes".to_owned(), &comparison.live_bytes, BLACK)])
    {
        let style = colour.stroke_width(2);
        let off_scale = if highest(samples) > ceiling { ", leaves the chart" } else { "" };
        chart
            .draw_series(LineSeries::new(points(samples, ceiling), style))?
            .label(name + off_scale)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    (chart.configure_series_labels().position(SeriesLabelPosition::LowerRight))
        .label_font(("sans-serif", 16))
        .background_style(WHITE.mix(0.85))
        .draw()?;
    area.present()?;
    drop(chart);
    drop(area);
    Ok(svg)
}
