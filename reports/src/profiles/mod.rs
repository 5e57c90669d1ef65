//! A trace's stacks in the formats of other tools. Each stack starts at its site, without wrappers.

mod perfetto;
mod pprof;

use std::collections::BTreeMap;

use anyhow::Result;
use heapsmith_sites::{Census, Holdings, Usage};
use heapsmith_trace::{StackId, Trace, When};

pub use self::perfetto::perfetto;
pub use self::pprof::pprof;
use crate::format::text::printable;

const NO_STACK: &str = "(no stack)";

/// What a stack counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Weight {
    LiveBytes,
    LiveBlocks,
    AllocatedBytes,
    AllocatedBlocks,
}

/// The functions of a stack, the outermost first.
pub(crate) fn path_of(usage: &Usage, stack: StackId) -> Vec<String> {
    let mut names = Vec::from_iter(usage.whole_stack(stack).map(|place| printable(&place.name())));
    names.reverse();
    if names.is_empty() { vec![NO_STACK.into()] } else { names }
}

/// Those that weigh anything at that moment.
pub(crate) fn weighed_stacks(
    trace: &Trace,
    when: When,
    weight: Weight,
) -> Result<Vec<(StackId, u64)>> {
    let mut census = Census::new(trace);
    census.advance_to(when)?;
    let amount = |held: Holdings| match weight {
        Weight::LiveBytes => held.live_bytes,
        Weight::LiveBlocks => held.live_blocks,
        Weight::AllocatedBytes => held.bytes,
        Weight::AllocatedBlocks => held.blocks,
    };
    Ok(census.stacks().map(|(stack, held)| (stack, amount(held))).filter(|it| it.1 > 0).collect())
}

/// A line for each stack, as flame graph tools take it.
pub fn folded(trace: &Trace, when: When, weight: Weight) -> Result<Vec<u8>> {
    let (usage, mut lines) = (Usage::of(trace, &[])?, BTreeMap::<String, u64>::new());
    for (stack, amount) in weighed_stacks(trace, when, weight)? {
        // A Rust array's type has the separator in it.
        let names =
            Vec::from_iter(path_of(&usage, stack).iter().map(|name| name.replace(';', ",")));
        let sum = lines.entry(names.join(";")).or_default();
        *sum = sum.saturating_add(amount);
    }
    Ok(lines.iter().map(|(path, amount)| format!("{path} {amount}\n")).collect::<String>().into())
}
