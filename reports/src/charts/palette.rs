//! One colour for each allocator, throughout a report.

use plotters::style::RGBColor;

/// Okabe and Ito's palette for colour-blind readers. Grey stands in for its yellow, which is faint on white.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(153, 153, 153),
];
/// For what belongs to the program, and to no allocator.
pub(crate) const NEUTRAL: RGBColor = RGBColor(40, 40, 40);

/// Colours repeat, so a chart that tells allocators apart by colour alone has a panel for each round of them.
pub(crate) struct Palette(Vec<String>);

impl Palette {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut distinct: Vec<String> = Vec::new();
        for name in names {
            distinct.extend((!distinct.iter().any(|known| known == name)).then(|| name.into()));
        }
        Self(distinct)
    }

    fn index(&self, name: &str) -> usize {
        self.0.iter().position(|known| known == name).unwrap_or(self.0.len())
    }

    pub fn colour(&self, name: &str) -> RGBColor {
        COLOURS[self.index(name) % COLOURS.len()]
    }

    pub fn panel(&self, name: &str) -> usize {
        self.index(name) / COLOURS.len()
    }
}
