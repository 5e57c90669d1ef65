//! Lines with a legend, in panels one above another.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Axis, WIDTH, axes, svg, write};

const PANEL_HEIGHT: u32 = 320;
const LEGEND_WIDTH: u32 = 280;

#[derive(Clone)]
pub(crate) struct Line {
    pub label: String,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
}

pub(crate) struct Plot {
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
}

pub(crate) fn lines(plots: &[Plot]) -> Result<String> {
    svg(PANEL_HEIGHT * plots.len() as u32, |area| {
        for (panel, Plot { x, y, lines }) in area.split_evenly((plots.len(), 1)).iter().zip(plots) {
            let (plot, legend) = panel.split_horizontally(WIDTH - LEGEND_WIDTH);
            let mut axes = axes(&plot, x, y)?;
            // The first is the one of most interest, and so lies on top.
            for (row, Line { label, colour, points }) in lines.iter().enumerate().rev() {
                let middle = 24 + 22 * row as i32;
                // A line along a log axis's floor would read as a value.
                let stretches = points.split(|point| !y.reaches_down_to(point.1));
                for stretch in stretches.filter(|stretch| !stretch.is_empty()) {
                    axes.draw_series(LineSeries::new(
                        stretch.iter().copied(),
                        colour.stroke_width(2),
                    ))?;
                }
                legend
                    .draw(&PathElement::new([(0, middle), (22, middle)], colour.stroke_width(4)))?;
                write(&legend, label, (28, middle), HPos::Left)?;
            }
        }
        Ok(())
    })
}

/// Each line has the top of its band, and lies above the one before.
pub(crate) fn stacked(Plot { x, y, lines }: &Plot) -> Result<String> {
    svg(PANEL_HEIGHT, |area| {
        let (plot, legend) = area.split_horizontally(WIDTH - LEGEND_WIDTH / 2);
        let mut axes = axes(&plot, x, y)?;
        for (middle, Line { label, colour, points }) in (24..).step_by(22).zip(lines.iter().rev()) {
            let floor = [points.last(), points.first()].into_iter().flatten().map(|it| (it.0, 0.0));
            let outline = Vec::from_iter(points.iter().copied().chain(floor));
            axes.draw_series([Polygon::new(outline, colour.filled())])?;
            legend.draw(&PathElement::new([(0, middle), (22, middle)], colour.stroke_width(12)))?;
            write(&legend, label, (28, middle), HPos::Left)?;
        }
        Ok(())
    })
}
