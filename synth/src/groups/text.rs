//! Groups as `design.toml` has them.

use std::fmt::Write;

use serde::Serialize;

use crate::{Context, Design, Group, SizeClass};

pub(crate) fn inline(value: &impl Serialize) -> String {
    let mut text = String::new();
    value.serialize(toml::ser::ValueSerializer::new(&mut text)).expect("TOML can hold it");
    text
}

/// The end of `design.toml`; empty if there are no groups.
pub(crate) fn to_toml(design: &Design) -> String {
    let mut text = String::new();
    if design.dram_bytes > 0 {
        text +=
            "\n# The fast memory that `heapsmith compare` gives it. It does not affect the C.\n";
        let _ = writeln!(text, "dram_bytes = {}", design.dram_bytes);
    }
    if !design.modules.is_empty() {
        text += "\n# The groups apply only while all these build ids are loaded.\n[modules]\n";
        text += &toml::to_string(&design.modules).expect("TOML can hold it");
    }
    if !design.groups.is_empty() {
        text += "\n# A request for the class of `bytes` that comes through a context's `calls`, innermost first,\n\
                 # gets the group's class instead. The longest match wins. `saves` is simulated.";
    }
    for Group { name, hot, saves, classes, contexts } in &design.groups {
        let (name, saves) = (inline(name), inline(saves));
        let _ = write!(text, "\n[[groups]]\nname = {name}\nhot = {hot}\nsaves = {saves}\n");
        text += &SizeClass::table(classes);
        text += "contexts = [\n";
        for Context { bytes, allocations, calls } in contexts {
            let calls: String =
                calls.iter().map(|call| format!("    {},\n", inline(call))).collect();
            let calls = if calls.is_empty() { calls } else { format!("\n{calls}  ") };
            let _ = writeln!(
                text,
                "  {{ bytes = {bytes}, allocations = {allocations}, calls = [{calls}] }},"
            );
        }
        text += "]\n";
    }
    text
}
