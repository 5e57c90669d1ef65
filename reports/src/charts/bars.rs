//! Named bars with their values, in panels side by side.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{svg, width_of, write};
use crate::format::units::count;

const ROW_HEIGHT: i32 = 20;
const TOP: i32 = 40;

pub(crate) struct Bars {
    /// What the rows are, and what their values count.
    pub headings: [&'static str; 2],
    pub rows: Vec<(String, RGBColor, u64)>,
}

pub(crate) fn bars(panels: &[Bars]) -> Result<String> {
    let most_rows = panels.iter().map(|panel| panel.rows.len()).max().unwrap_or(0) as i32;
    svg((TOP + ROW_HEIGHT * most_rows) as u32, |area| {
        for (area, Bars { headings, rows }) in
            area.split_evenly((1, panels.len())).iter().zip(panels)
        {
            let labels = rows.iter().map(|(label, ..)| label.as_str()).chain([headings[0]]);
            let left = 16 + labels.map(width_of).max().unwrap_or(0);
            let largest = rows.iter().map(|&(_, _, value)| value).max().unwrap_or(0).max(1);
            let room = area.dim_in_pixel().0 as i32 - left - width_of(&count(largest)) - 20;
            write(area, headings[0], (left - 8, 14), HPos::Right)?;
            write(area, headings[1], (left + 4, 14), HPos::Left)?;
            area.draw(&PathElement::new(
                [(left, 4), (left, TOP + ROW_HEIGHT * rows.len() as i32 - 10)],
                BLACK,
            ))?;
            for (middle, (label, colour, value)) in (TOP..).step_by(ROW_HEIGHT as usize).zip(rows) {
                let right = left + (f64::from(room) * *value as f64 / largest as f64) as i32;
                write(area, label, (left - 8, middle), HPos::Right)?;
                area.draw(&Rectangle::new(
                    [(left, middle - 7), (right, middle + 7)],
                    colour.filled(),
                ))?;
                write(area, &count(*value), (right + 6, middle), HPos::Left)?;
            }
        }
        Ok(())
    })
}
