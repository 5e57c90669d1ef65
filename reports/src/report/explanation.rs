//! The section on why a heap is as large as it is.

use anyhow::Result;
use heapsmith_simulator::{Basis, Explanation, Instant};
use heapsmith_sites::Usage;
use heapsmith_trace::{StackId, Trace};

use super::figures::chart;
use super::{Block, Chart, heading};
use crate::charts::{
    Axis, COLOURS, Line, NEUTRAL, Plot, Strip, colour_of, flames, stacked, strips,
};
use crate::explanation::{PARTS, USUAL_SITES, moment_text, remarks, tables, verdict};
use crate::format::units::{MIB, bytes};
use crate::profiles::path_of;

fn parts_over_time(trace: &Trace, found: &Explanation) -> Result<Option<Chart>> {
    let has_clock = trace.summary().duration_microseconds.is_some();
    let x = |at: &Instant| if has_clock { at.nanoseconds as f64 / 1e9 } else { at.calls as f64 };
    let colours = [NEUTRAL, COLOURS[6], COLOURS[3], COLOURS[4], COLOURS[5]];
    let band = |top: usize| {
        let height =
            |parts| PARTS[..=top].iter().map(|(_, part)| part(parts)).sum::<u64>() as f64 / MIB;
        let points = found.history.iter().map(|(at, parts)| (x(at), height(parts)));
        Line {
            label: PARTS[top].0.into(),
            colour: colours[top],
            points: [(0.0, 0.0)].into_iter().chain(points).collect(),
        }
    };
    let caption = format!(
        "Resident memory on {} over time, in its parts (replayed).",
        found.dissections[0].allocator
    );
    chart("parts", &caption, &found.history, |history| {
        let most = history.iter().map(|(_, parts)| parts.resident_bytes).max().unwrap_or(0);
        let title = if has_clock { "time, s" } else { "time, in allocator calls" };
        stacked(&Plot {
            x: Axis::up_to(title, x(&history[history.len() - 1].0)),
            y: Axis::up_to("resident, MiB", 1.05 * most as f64 / MIB),
            lines: (0..PARTS.len()).map(band).collect(),
        })
    })
}

fn heap_maps(found: &Explanation) -> Result<Option<Chart>> {
    let maps = Vec::from_iter(found.dissections.iter().filter_map(|it| {
        Some(Strip {
            label: format!(
                "{}{}",
                it.allocator,
                if it.basis == Basis::Simulated { " (simulated)" } else { "" }
            ),
            colour: colour_of(&it.allocator),
            note: format!("{} pinned", bytes(it.parts.pinned_bytes)),
            shares: &it.heap_map.as_ref()?.used_shares,
        })
    }));
    let caption = "Each heap at that moment, stretched to one width. Colour is the share in live blocks, and pale grey is free memory between them.";
    chart("waste-maps", caption, &maps, strips)
}

/// `what` starts the caption.
pub(super) fn flame_graph(
    name: &'static str,
    what: &str,
    usage: &Usage,
    stacks: &[(StackId, u64)],
) -> Result<Option<Chart>> {
    let caption = format!(
        "{what}, by call stack. Callers are above, and pointing at a box shows its name and amount."
    );
    let stacks = if stacks.iter().all(|it| it.0 == StackId::NONE) { &[] } else { stacks };
    chart(name, &caption, stacks, |all| {
        Ok(flames(all.iter().map(|&(stack, amount)| (path_of(usage, stack), amount)), bytes))
    })
}

pub(super) fn section(trace: &Trace, found: &Explanation) -> Result<Vec<Block>> {
    let pinning = found.dissections[0].stacks.iter().map(|it| (it.stack, it.pinned_bytes));
    let pinning = Vec::from_iter(pinning.filter(|it| it.1 > 0));
    let mut blocks = vec![
        heading("Why the heap is so large"),
        Block::Text(format!("This is {}.", moment_text(trace, found))),
        Block::List(verdict(found).into_iter().chain(remarks(trace, found)).collect()),
    ];
    blocks.extend(
        [parts_over_time(trace, found)?, heap_maps(found)?].into_iter().flatten().map(Block::Chart),
    );
    blocks.extend(tables(found, USUAL_SITES).into_iter().map(Block::Table));
    blocks.extend(
        flame_graph("pinning-stacks", "Pinned bytes", &found.usage, &pinning)?.map(Block::Chart),
    );
    Ok(blocks)
}
