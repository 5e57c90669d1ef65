//! One colour for each allocator, in every report.

use heapsmith_tuning::GENERATED;
use plotters::style::RGBColor;

/// Okabe and Ito's palette for colour-blind readers. Grey stands in for its yellow, which is faint on white.
pub(crate) const COLOURS: [RGBColor; 7] = [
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
/// These have one colour each. The models then go round the colours, and any other's comes from its name.
const REAL: [&str; COLOURS.len()] =
    [GENERATED, "glibc", "jemalloc", "mimalloc", "tcmalloc", "mimalloc3", "snmalloc"];

/// Colours repeat, so a chart that tells allocators apart by colour alone needs [`panels`].
pub(crate) fn colour_of(allocator: &str) -> RGBColor {
    let name = allocator.to_lowercase();
    let mut known = REAL.into_iter().chain(heapsmith_models::model_names());
    let index = known
        .position(|known| known == name)
        .unwrap_or_else(|| name.bytes().map(usize::from).sum());
    COLOURS[index % COLOURS.len()]
}

/// Puts each item in the first panel that does not have its colour yet.
pub(crate) fn panels<T>(
    items: impl IntoIterator<Item = T>,
    colour: impl Fn(&T) -> RGBColor,
) -> Vec<Vec<T>> {
    let mut panels: Vec<Vec<T>> = Vec::new();
    for item in items {
        match panels
            .iter_mut()
            .find(|panel| panel.iter().all(|other| colour(other) != colour(&item)))
        {
            Some(panel) => panel.push(item),
            None => panels.push(vec![item]),
        }
    }
    panels
}
