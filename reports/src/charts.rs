//! Charts as SVG.

use anyhow::Result;
use heapsmith_simulator::{AllocatorResult, Basis, Comparison, Sample};
use plotters::prelude::*;

const MIB: f64 = 1024.0 * 1024.0;
/// Okabe and Ito's palette for colour-blind readers, with grey and brown in place of black.
const COLOURS: [RGBColor; 9] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(240, 228, 66),
    RGBColor(153, 153, 153),
    RGBColor(102, 51, 0),
];
/// A footprint further above the smallest than this would flatten all the other lines.
const MOST_TIMES_SMALLEST: u64 = 4;
const PLOT_WIDTH: u32 = 640;
const LEGEND_WIDTH: u32 = 300;

/// The results that a chart shows, and those that gave up or are off its scale.
pub(crate) fn split_by_fit(
    comparison: &Comparison,
) -> (Vec<&AllocatorResult>, Vec<&AllocatorResult>) {
    let peak =
        |result: &AllocatorResult| result.failure.is_none().then_some(result.peak_footprint_bytes);
    let most = comparison.results.iter().filter_map(peak).min().unwrap_or(0) * MOST_TIMES_SMALLEST;
    comparison.results.iter().partition(|result| peak(result).is_some_and(|bytes| bytes <= most))
}

/// Footprints over the trace, against live bytes.
pub(crate) fn footprint_over_time(
    results: &[&AllocatorResult],
    live_bytes: &[Sample],
) -> Result<String> {
    let allocators = results.iter().zip(COLOURS.iter().cycle()).map(|(result, &colour)| {
        let simulated = if result.basis == Basis::Simulated { " (simulated)" } else { "" };
        (format!("{}{simulated}", result.allocator), &result.footprint[..], colour)
    });
    let lines: Vec<_> = allocators.chain([("live bytes".to_owned(), live_bytes, BLACK)]).collect();
    let point = |sample: &Sample| (sample.calls as f64 / 1e6, sample.bytes as f64 / MIB);
    let points = lines.iter().flat_map(|(_, samples, _)| samples.iter().map(point));
    let (right, top) = points.fold((1e-6, 1e-3), |(right, top), (x, y)| (x.max(right), y.max(top)));

    let mut svg = String::new();
    {
        let area =
            SVGBackend::with_string(&mut svg, (PLOT_WIDTH + LEGEND_WIDTH, 440)).into_drawing_area();
        let (plot, legend) = area.split_horizontally(PLOT_WIDTH);
        let mut chart = ChartBuilder::on(&plot)
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..right, 0.0..1.05 * top)?;
        (chart.configure_mesh().max_light_lines(0).label_style(("sans-serif", 16)))
            .x_desc("calls, millions")
            .y_desc("footprint, MiB")
            .draw()?;
        for (y, (name, samples, colour)) in (24..).step_by(20).zip(lines) {
            let style = colour.stroke_width(2);
            chart.draw_series(LineSeries::new(samples.iter().map(point), style))?;
            legend.draw(&PathElement::new([(0, y), (20, y)], style))?;
            legend.draw(&Text::new(name, (28, y - 6), ("sans-serif", 16)))?;
        }
        area.present()?;
    }
    Ok(svg)
}
