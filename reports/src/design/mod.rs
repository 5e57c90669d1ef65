//! What `synth` designed, and how to use it.

mod layout;
pub(crate) mod search;

use std::path::{Path, PathBuf};

use heapsmith_runner::Preload;
use heapsmith_synth::{
    Choice, Design, HeapSize, Judged, Kinds, LIBRARY_FILE, MARKS_FILE, Synthesis, Target,
};
use heapsmith_trace::Share;

pub(crate) use self::layout::layout_text;
use self::search::search_text;
use crate::format::table::{Cell, aligned};
use crate::format::text::{listed, printable, quoted};
use crate::format::units::{bytes, count};

/// A design in a sentence, without its full stop.
pub fn design_text(design: &Design, target: Target) -> String {
    let largest = bytes(design.classes.last().map_or(0, |class| class.bytes.into()));
    let text =
        format!("{} size classes up to {largest}; other sizes coalesce", design.classes.len());
    let direct = bytes(u64::from(design.direct_kib) << 10);
    match target {
        Target::Linux | Target::ElfLoader => {
            format!("{text}, and from {direct} each has its own mapping")
        }
        _ => text,
    }
}

/// The output of `synth`. The files are in `folder`, whose absolute path is `absolute`.
pub fn synthesis_text(synthesis: &Synthesis, folder: &Path, absolute: &Path) -> String {
    let Synthesis { design, requirements, selected, layout, kinds, heap_size, .. } = synthesis;
    let summary = design_text(design, requirements.target);
    let mut text = format!("Generated {}: {summary}.\n", folder.display());
    text.extend(training_text(synthesis).map(|sentence| printable(&sentence) + "\n"));
    text.extend(selected.iter().map(|selected| search_text(selected, requirements, design)));
    if selected.is_some() && design.target == Target::Linux {
        text += &kinds.as_ref().map_or_else(unjudged_text, |kinds| kinds_text(kinds, design));
    }
    text.extend(layout.iter().map(layout_text));
    text.extend(heap_size.map(heap_size_text));
    text + &group_instructions(design, absolute)
        + &instructions(requirements.target, absolute)
        + "\n"
}

fn unjudged_text() -> String {
    let names = listed(&Choice::ALL.map(Choice::name), "and");
    format!("This has not judged {names}. `heapsmith tune` tries them on the real program.\n\n")
}

fn kinds_text(kinds: &Kinds, design: &Design) -> String {
    let row = |&Judged { choice, time, memory, .. }: &Judged| {
        let taken = if design.choices.contains(&choice) { "yes" } else { "no" };
        vec![choice.name().into(), Cell::number(time, 2), Cell::number(memory, 2), taken.into()]
    };
    let rows = Vec::from_iter(kinds.judged.iter().map(row));
    format!(
        "Changes of kind, over the design above (estimated from the accesses, on {})\n{}\n  \
         `heapsmith tune` tries these and more on the real program.\n\n",
        printable(&kinds.machine),
        aligned(&["change", "program's time", "memory", "taken"], &rows, 0)
    )
}

/// Which processes it was made from, if a program had several.
pub(crate) fn training_text(Synthesis { processes, .. }: &Synthesis) -> Option<String> {
    let describe = |(path, share): &(PathBuf, Share)| {
        let name = path.file_name().unwrap_or_default().display();
        let percent = 100.0 * share.calls;
        match share.processes {
            1 => format!("{name} ({percent:.0} %)"),
            many => format!("{name} for {} processes ({percent:.0} %)", count(many as u64)),
        }
    };
    let parts: Vec<String> = processes.iter().map(describe).collect();
    let all: usize = processes.iter().map(|(_, share)| share.processes).sum();
    processes.iter().any(|(_, share)| !share.leads).then(|| {
        format!(
            "It is made for {} processes, workers included, each weighted by its share of the calls: {}.",
            count(all as u64),
            listed(&parts.iter().map(String::as_str).collect::<Vec<_>>(), "and")
        )
    })
}

pub(crate) fn heap_size_text(size: HeapSize) -> String {
    format!(
        "Give it a heap of {} KiB, which includes a margin. Replayed on its code, {} of live objects took {}.\n",
        size.with_margin_bytes >> 10,
        bytes(size.peak_live_bytes),
        bytes(size.needed_bytes)
    )
}

/// What the user must do for the groups to apply, if anything.
fn group_instructions(design: &Design, folder: &Path) -> String {
    let marks = quoted(&folder.join(MARKS_FILE));
    let lines = [
        (design.has_marks(), &*format!("Build the program with: heapsmith cc --marks {marks}\n")),
        (
            !design.modules.is_empty(),
            "The groups apply to the traced binaries on the shared library. Anything else gets the plain design.\n",
        ),
        (
            !design.groups.is_empty() && design.alignment < 16,
            "C++'s `new` needs 16-byte alignment, so with --alignment 8 it gets no groups.\n",
        ),
        (design.dram_bytes > 0, "Give it the fast tier with heapsmith_add_fast_memory.\n"),
    ];
    lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
}

pub(crate) fn unpreloadable() -> String {
    format!("{}, so move the library before you preload it.", Preload::LIMIT)
}

fn instructions(target: Target, folder: &Path) -> String {
    let (library, name) = (folder.join(LIBRARY_FILE), quoted(folder));
    match target {
        Target::Freestanding => format!("Compile {name}/heapsmith_alloc.c in, and give it memory with heapsmith_init."),
        // Unikraft splits the list at colons, and make splits and expands the rest.
        Target::Unikraft if folder.to_string_lossy().contains([' ', ':', '$']) => {
            "Unikraft's L= cannot name a path with a space, colon or $, so move the folder before you add it.".to_owned()
        }
        Target::Unikraft => format!("Add {name} to Unikraft's external libraries (L=), as its README.md shows."),
        Target::ElfLoader => format!("Copy {} into the guest's root file system, and name it in /etc/ld.so.preload there.", quoted(&library)),
        _ if Preload::can_name(&library) => format!("Run on it with: LD_PRELOAD={} PROGRAM", quoted(&library)),
        _ => unpreloadable(),
    }
}
