//! Charts as SVG. They know nothing of allocators but their names and colours.

mod axis;
mod bars;
mod flames;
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
pub(crate) use self::flames::flames;
pub(crate) use self::lines::{Line, Plot, lines, stacked};
pub(crate) use self::palette::{COLOURS, NEUTRAL, colour_of, panels};
pub(crate) use self::scatter::{Point, scatter};
pub(crate) use self::strips::{Strip, strips};
use crate::format::text::printable;

const WIDTH: u32 = 960;
const FONT: (&str, u32) = ("sans-serif", 16);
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

/// In pixels, and at least what DejaVu Sans takes, which is about the widest of the usual fonts.
fn width_of(label: &str) -> i32 {
    let tenths = |letter| match letter {
        'i' | 'j' | 'l' | 'I' | ' ' | '.' | ',' | '\'' => 42,
        'f' | 'r' | 't' | '(' | ')' | '-' | ':' | '/' => 54,
        'm' | 'w' | 'M' | 'W' | '%' | '@' | '…' => 129,
        'a'..='z' | '0'..='9' | '_' => 83,
        _ => 109,
    };
    (shortened(label).chars().map(tenths).sum::<i32>() + 9) / 10
}

/// `at` is the middle of its left or right edge.
fn write(area: &Area, label: &str, at: (i32, i32), edge: HPos) -> Result<()> {
    let style = TextStyle::from(FONT).pos(Pos::new(edge, VPos::Center));
    Ok(area.draw(&Text::new(shortened(label), at, style))?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn wide_letters_get_their_room() {
        // DejaVu Sans takes 67 pixels and 18.
        assert!((67..75).contains(&super::width_of("mimalloc3")));
        assert!((18..25).contains(&super::width_of("lilil")));
    }
}
