//! The layout options of `heapsmith synth`.

use std::path::Path;

use anyhow::Result;
use heapsmith_reports::command_line;
use heapsmith_simulator::Machine;
use heapsmith_synth::{Design, Identity, LayoutWishes, MARKS_FILE, Target};
use heapsmith_trace::Trace;

use crate::arguments::{Contexts, LayoutArguments};

/// None if the design is to be the plain one.
pub fn wishes(
    given: &LayoutArguments,
    target: Target,
    traces: &[Trace],
) -> Result<Option<LayoutWishes>> {
    let has_accesses = traces.iter().any(|trace| trace.summary().accesses > 0);
    let is_implied = has_accesses
        || (given.pool.is_empty() && (given.contexts.is_some() || given.machine.is_some()));
    let mut wishes = LayoutWishes::default();
    wishes.target = target;
    wishes.searches = given.groups || (is_implied && !given.no_groups);
    wishes.pools = given.pool.clone();
    wishes.dram_bytes = given.dram.map(|size| size.as_u64());
    wishes.identity = given.contexts.map(|contexts| match contexts {
        Contexts::Addresses => Identity::Addresses,
        Contexts::Marks => Identity::Marks,
    });
    wishes.machine = Machine::parse(given.machine.as_deref().unwrap_or("generic"))?;
    wishes.check(traces)?;
    Ok((wishes.searches || !wishes.pools.is_empty()).then_some(wishes))
}

/// What the user must do for the groups to apply, if anything.
pub fn usage(design: &Design, folder: &Path) -> Result<String> {
    let mut text = String::new();
    if design.has_marks() {
        let marks = std::fs::canonicalize(folder)?.join(MARKS_FILE).display().to_string();
        text +=
            &format!("Build the program with: heapsmith cc --marks {}\n", command_line(&[marks]));
    }
    if !design.modules.is_empty() {
        text += "The groups apply to the traced binaries on the shared library. Anything else gets the plain design.\n";
    }
    if !design.groups.is_empty() && design.alignment < 16 {
        text += "C++'s `new` needs 16-byte alignment, so with --alignment 8 it gets no groups.\n";
    }
    if design.dram_bytes > 0 {
        text += "Give it the fast tier with heapsmith_add_fast_memory.\n";
    }
    Ok(text)
}
