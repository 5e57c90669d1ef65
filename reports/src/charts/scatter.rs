//! Points that carry their own names, so that any number can be told apart.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Axis, axes, svg, width_of, write};

const RADIUS: i32 = 6;
const LINE_HEIGHT: i32 = 16;

pub(crate) struct Point {
    pub label: String,
    pub colour: RGBColor,
    pub is_filled: bool,
    /// The low end, the value and the high end.
    pub x: [f64; 3],
    pub y: [f64; 3],
}

/// Pixels across and down.
type Patch = (Range<i32>, Range<i32>);

fn overlap(one: &Patch, other: &Patch) -> bool {
    let meet =
        |one: &Range<i32>, other: &Range<i32>| one.start < other.end && other.start < one.end;
    meet(&one.0, &other.0) && meet(&one.1, &other.1)
}

/// The nearest free place for a label, to the right or left of its point.
fn place((x, y): (i32, i32), width: i32, plot: &Patch, taken: &[Patch]) -> Patch {
    let candidates = (0..40).flat_map(|step: i32| {
        let (rise, gap) = (step * LINE_HEIGHT / 2, RADIUS + 4 + 4 * step);
        let sides = [x + gap..x + gap + width, x - gap - width..x - gap];
        let rows =
            [y - rise, y + rise].map(|middle| middle - LINE_HEIGHT / 2..middle + LINE_HEIGHT / 2);
        rows.into_iter().flat_map(move |row| sides.clone().map(|side| (side, row.clone())))
    });
    let is_free = |patch: &Patch| {
        let within = |inner: &Range<i32>, outer: &Range<i32>| {
            outer.start <= inner.start && inner.end <= outer.end
        };
        within(&patch.0, &plot.0)
            && within(&patch.1, &plot.1)
            && !taken.iter().any(|it| overlap(it, patch))
    };
    candidates.clone().find(is_free).or(candidates.into_iter().next()).unwrap_or_default()
}

pub(crate) fn scatter(x_title: &str, y_title: &str, points: &[Point]) -> Result<String> {
    let x = Axis::around(x_title, points.iter().flat_map(|point| point.x));
    let y = Axis::around(y_title, points.iter().flat_map(|point| point.y));
    svg((360 + 12 * points.len() as u32).min(900), |area| {
        let axes = axes(area, &x, &y)?;
        let plot = axes.plotting_area().get_pixel_range();
        let at = |point: &Point, x: usize, y: usize| axes.backend_coord(&(point.x[x], point.y[y]));
        let around = |(x, y): (i32, i32)| (x - RADIUS..x + RADIUS, y - RADIUS..y + RADIUS);
        let mut taken: Vec<Patch> = points.iter().map(|point| around(at(point, 1, 1))).collect();
        for point in points {
            let across = [at(point, 0, 1), at(point, 2, 1)];
            for ends in [across, [at(point, 1, 0), at(point, 1, 2)]] {
                area.draw(&PathElement::new(ends, point.colour.mix(0.6).stroke_width(2)))?;
            }
            taken.push((across[0].0..across[1].0, across[0].1 - 1..across[0].1 + 1));
        }
        for point in points {
            let centre = at(point, 1, 1);
            let patch = place(centre, width_of(&point.label), &plot, &taken);
            let (edge, side) = if patch.0.start > centre.0 {
                (patch.0.start, HPos::Left)
            } else {
                (patch.0.end, HPos::Right)
            };
            let anchor = (edge, patch.1.start + LINE_HEIGHT / 2);
            area.draw(&PathElement::new([centre, anchor], point.colour))?;
            let inside = if point.is_filled { point.colour } else { WHITE };
            area.draw(&Circle::new(centre, RADIUS - 1, inside.filled()))?;
            area.draw(&Circle::new(centre, RADIUS - 1, point.colour.stroke_width(2)))?;
            write(area, &point.label, anchor, side)?;
            taken.push(patch);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twenty_labels_for_one_point_in_a_corner_do_not_overlap() {
        let (plot, mut taken) = ((0..800, 0..500), Vec::new());
        for _ in 0..20 {
            let patch = place((790, 490), 150, &plot, &taken);
            assert!(patch.0.end <= 800 && patch.1.end <= 500, "{patch:?}");
            assert!(!taken.iter().any(|other| overlap(other, &patch)));
            taken.push(patch);
        }
    }
}
