//! A strip for each heap, filled as far as each part of it is in use.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{FAINT, WIDTH, svg, width_of, write};

const ROW_HEIGHT: i32 = 40;
const STRIP_HEIGHT: i32 = 32;
const RIGHT: i32 = WIDTH as i32 - 190;

pub(crate) struct Strip<'a> {
    pub label: String,
    pub colour: RGBColor,
    pub note: String,
    pub shares: &'a [f32],
}

pub(crate) fn strips(strips: &[Strip]) -> Result<String> {
    let left = 16 + strips.iter().map(|strip| width_of(&strip.label)).max().unwrap_or(0);
    let height = ROW_HEIGHT * strips.len() as i32;
    svg(height as u32 + 28, |area| {
        for (top, strip) in (4..).step_by(ROW_HEIGHT as usize).zip(strips) {
            let (bottom, middle) = (top + STRIP_HEIGHT, top + STRIP_HEIGHT / 2);
            let x = |part: usize| left + (RIGHT - left) * part as i32 / strip.shares.len() as i32;
            let steps = strip.shares.iter().enumerate().flat_map(|(part, share)| {
                let y = bottom - (share * STRIP_HEIGHT as f32).round() as i32;
                [(x(part), y), (x(part + 1), y)]
            });
            let outline: Vec<(i32, i32)> = steps.chain([(RIGHT, bottom), (left, bottom)]).collect();
            area.draw(&Rectangle::new([(left, top), (RIGHT, bottom)], FAINT.filled()))?;
            area.draw(&Polygon::new(outline, strip.colour.filled()))?;
            write(area, &strip.label, (left - 8, middle), HPos::Right)?;
            write(area, &strip.note, (RIGHT + 8, middle), HPos::Left)?;
        }
        write(area, "lowest address", (left, height + 14), HPos::Left)?;
        write(area, "highest address", (RIGHT, height + 14), HPos::Right)
    })
}
