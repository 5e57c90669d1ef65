//! The groups that `synth` found.

use bytesize::ByteSize;
use heapsmith_synth::{Caller, Context, Group, Layout};
use thousands::Separable;

use crate::format::text::printable;
use crate::format::units::{bytes, count, percent};

const SHOWN_CONTEXTS: usize = 4;
const LONGEST_NAME: usize = 48;

fn caller_text(call: &Caller) -> String {
    let place = match call.line {
        Some(line) => format!("{}:{line}", call.file),
        None => format!("{}+{:#x}", call.module, call.offset.unwrap_or(0)),
    };
    let function: String = call.function.chars().take(LONGEST_NAME).collect();
    printable(&if function.is_empty() { place } else { format!("{function} ({place})") })
}

fn context_text(Context { bytes, calls, .. }: &Context) -> String {
    let size =
        if *bytes == 0 { "sizes with no class".to_owned() } else { format!("{bytes} bytes") };
    let calls: Vec<String> = calls.iter().map(caller_text).collect();
    format!(
        "    {size} from {}\n",
        if calls.is_empty() { "any caller".into() } else { calls.join(" < ") }
    )
}

fn group_text(group: &Group, has_accesses: bool) -> String {
    let (saves, mut effects) = (group.saves, Vec::new());
    let verb = |amount: i64| if amount < 0 { "costs" } else { "saves" };
    for (amount, what) in [(saves.l1d_misses, "L1d"), (saves.dtlb_misses.unwrap_or(0), "dTLB")] {
        let text = format!(
            "{} {} {what} misses",
            verb(amount),
            amount.unsigned_abs().separate_with_commas()
        );
        effects.extend((has_accesses && amount != 0).then_some(text));
    }
    let memory = format!(
        "{} {} at the peak",
        verb(saves.peak_bytes),
        ByteSize(saves.peak_bytes.unsigned_abs())
    );
    effects.extend((saves.peak_bytes != 0).then_some(memory));
    let heading =
        [printable(&group.name) + if group.hot { " (hot)" } else { "" }, effects.join(", ")];
    let mut text = format!("- {}\n", heading.join(": ").trim_end_matches([':', ' ']));
    text.extend(group.contexts.iter().take(SHOWN_CONTEXTS).map(context_text));
    if group.contexts.len() > SHOWN_CONTEXTS {
        text += &format!("    and {} more in design.toml\n", group.contexts.len() - SHOWN_CONTEXTS);
    }
    text
}

/// Each group by its places in the source, and what they are expected to save.
pub(crate) fn layout_text(layout: &Layout) -> String {
    let Layout { design, options, tried, plain, grouped, .. } = layout;
    let (has_accesses, mut text) = (plain.accesses > 0.0, String::new());
    if design.groups.is_empty() {
        text += &format!(
            "No group pays on the held-out data ({tried} tried), so the design is the plain one.\n"
        );
    } else {
        text += &format!(
            "Groups (simulated on {}, on the held-out data):\n",
            printable(options.machine.name())
        );
        text.extend(design.groups.iter().map(|group| group_text(group, has_accesses)));
        let change =
            |before: f64, after: f64| format!("{:+.1} %", 100.0 * (after / before.max(1.0) - 1.0));
        if options.dram_bytes.is_some() {
            text += &format!(
                "{} of the {} accesses to the heap go to slow memory.\n",
                percent(grouped.slow_accesses / plain.slow_accesses.max(1.0)),
                count(plain.slow_accesses as u64)
            );
        } else if has_accesses {
            text += &format!("In all: L1d misses {}", change(plain.l1d_misses, grouped.l1d_misses));
            if layout.saw_every_access {
                text += &format!(
                    ", dTLB misses {}, estimated cycles {}",
                    change(plain.dtlb_misses, grouped.dtlb_misses),
                    change(plain.cycles(), grouped.cycles())
                );
            }
            text += ". ";
        }
        text += &format!(
            "Peak memory is {}, against {} without groups.\n",
            bytes(grouped.peak_bytes as u64),
            bytes(plain.peak_bytes as u64)
        );
        if !design.retention_learns {
            text += &format!(
                "Free memory goes back at once, so it holds {} and not {} (halfway between the mean and the end).\n",
                bytes(grouped.held_bytes as u64),
                bytes(plain.held_bytes as u64)
            );
        }
    }
    for (pool, share) in options.pools.iter().zip(&layout.pool_coverage) {
        text += &format!(
            "The pool for {} takes {} of that component's allocations.\n",
            printable(pool),
            percent(*share)
        );
    }
    if !layout.knows_callers {
        text += "No caller can be told from another. Return addresses need stacks, and the traced x86-64 binaries in place with their build ids; marks need stacks and line numbers.\n";
    }
    text + "\n"
}
