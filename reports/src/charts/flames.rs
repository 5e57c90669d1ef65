//! A flame graph that hangs from its root. It needs no script: a box's title shows its whole name.

use std::collections::BTreeMap;
use std::fmt::Write;

use html_escape::encode_text;

use super::WIDTH;

const ROW_HEIGHT: usize = 18;
const MOST_ROWS: usize = 48;
/// In pixels. Leaving narrower boxes out also bounds the size of the chart.
const NARROWEST: f64 = 3.0;
/// Of a monospace font of 11 pixels, and a little more.
const LETTER_WIDTH: f64 = 6.8;

#[derive(Default)]
struct Node {
    amount: u64,
    children: BTreeMap<String, Node>,
}

struct Drawing {
    boxes: String,
    rows: usize,
    pixels_per_unit: f64,
    describe: fn(u64) -> String,
}

impl Drawing {
    fn add(&mut self, name: &str, node: &Node, mut left: f64, row: usize) {
        let (width, top) = (node.amount as f64 * self.pixels_per_unit, row * ROW_HEIGHT);
        if width < NARROWEST {
            return;
        }
        self.rows = self.rows.max(row + 1);
        let hue = 15 + name.bytes().map(usize::from).sum::<usize>() % 40;
        let title = format!("{name}: {}", (self.describe)(node.amount));
        let label = match ((width - 6.0) / LETTER_WIDTH) as usize {
            ..4 => String::new(),
            room if name.chars().count() <= room => name.to_owned(),
            room => name.chars().take(room - 1).chain(['…']).collect(),
        };
        let _ = write!(
            self.boxes,
            r#"<g><title>{}</title><rect x="{left:.1}" y="{top}" width="{:.1}" height="{}" fill="hsl({hue},90%,74%)"/>"#,
            encode_text(&title),
            width - 1.0,
            ROW_HEIGHT - 1
        );
        if !label.is_empty() {
            let _ = write!(
                self.boxes,
                r#"<text x="{:.1}" y="{}">{}</text>"#,
                left + 3.0,
                top + 13,
                encode_text(&label)
            );
        }
        self.boxes += "</g>\n";
        for (name, child) in &node.children {
            self.add(name, child, left, row + 1);
            left += child.amount as f64 * self.pixels_per_unit;
        }
    }
}

/// Each path has its outermost name first. A long one loses its middle.
pub(crate) fn flames(
    paths: impl IntoIterator<Item = (Vec<String>, u64)>,
    describe: fn(u64) -> String,
) -> String {
    let mut root = Node::default();
    for (mut path, amount) in paths {
        if path.len() >= MOST_ROWS {
            path.splice(MOST_ROWS / 4..path.len() + 2 - MOST_ROWS * 3 / 4, ["…".to_owned()]);
        }
        root.amount += amount;
        path.into_iter().fold(&mut root, |parent, name| {
            let node = parent.children.entry(name).or_default();
            node.amount += amount;
            node
        });
    }
    let pixels_per_unit = f64::from(WIDTH) / root.amount.max(1) as f64;
    let mut drawing = Drawing { boxes: String::new(), rows: 1, pixels_per_unit, describe };
    drawing.add("all", &root, 0.0, 0);
    let height = drawing.rows * ROW_HEIGHT;
    format!(
        r#"<svg width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" xmlns="http://www.w3.org/2000/svg" font-family="monospace" font-size="11">
{}</svg>
"#,
        drawing.boxes
    )
}
