//! Charts as SVG. They know nothing of allocators but their names and colours.

mod axis;
mod bars;
mod lines;
mod palette;
mod scatter;
mod strips;

use anyhow::Result;
use plotters::chart::ChartContext;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(crate) use self::axis::Axis;
pub(crate) use self::bars::{Bars, bars};
pub(crate) use self::lines::{Line, Plot, lines};
pub(crate) use self::palette::{NEUTRAL, Palette};
pub(crate) use self::scatter::{Point, scatter};
pub(crate) use self::strips::{Strip, strips};
use crate::format::text::printable;

const WIDTH: u32 = 960;
const FONT: (&str, u32) = ("sans-serif", 16);
/// Of that font, in pixels, a little above the average.
const LETTER_WIDTH: i32 = 7;
const LONGEST_LABEL: usize = 34;
const FAINT: RGBColor = RGBColor(228, 228, 228);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Axes<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;

fn svg(height: u32, draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
    let mut text = String::new();
    {
        let area = SVGBackend::with_string(&mut text, (WIDTH, height)).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
    }
    Ok(text)
}

fn axes<'a, 'b>(area: &'a Area<'b>, x: &Axis, y: &Axis) -> Result<Axes<'a, 'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.margin(12).margin_right(28).x_label_area_size(44).y_label_area_size(76);
    let mut axes = builder.build_cartesian_2d(x.clone(), y.clone())?;
    (axes.configure_mesh().max_light_lines(0).bold_line_style(FAINT).label_style(FONT))
        .x_desc(x.title())
        .y_desc(y.title())
        .draw()?;
    Ok(axes)
}

/// A long one loses its middle, since paths differ at their ends.
fn shortened(label: &str) -> String {
    let letters: Vec<char> = printable(label).chars().collect();
    if letters.len() <= LONGEST_LABEL {
        return letters.into_iter().collect();
    }
    let (start, end) = (&letters[..10], &letters[letters.len() + 11 - LONGEST_LABEL..]);
    start.iter().chain(&['…']).chain(end).collect()
}

fn width_of(label: &str) -> i32 {
    LETTER_WIDTH * shortened(label).chars().count() as i32
}

/// `at` is the middle of its left or right edge.
fn write(area: &Area, label: &str, at: (i32, i32), edge: HPos) -> Result<()> {
    let style = TextStyle::from(FONT).pos(Pos::new(edge, VPos::Center));
    Ok(area.draw(&Text::new(shortened(label), at, style))?)
}
