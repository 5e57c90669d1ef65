//! A design as `design.toml`.

use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Design, FORMAT};
use crate::{Context, Group, Program, SizeClass, Target};

const MAX_FILE_BYTES: u64 = 1 << 20;

impl Design {
    /// Reads and checks a `design.toml`.
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let mut text = String::new();
            std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
            ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of 1 MiB");
            Self::from_toml(&text)
        };
        read().with_context(|| format!("cannot use the design {}", path.display()))
    }

    /// Parses and checks the text of a `design.toml`.
    pub fn from_toml(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = toml::from_str(text)?;
        ensure!(
            format == FORMAT,
            "it has format {format}, and this heapsmith reads format {FORMAT}"
        );
        let design: Self = toml::from_str(text)?;
        design.check()?;
        Ok(design)
    }

    /// The text of `design.toml`, laid out and commented for editing.
    pub fn to_toml(&self) -> String {
        let Self { format, direct_kib, retained_kib, scavenge_kib, arenas, huge_pages, .. } = self;
        let Self { huge_below_kib, huge_from_kib, populated_kib, newest_span_first, .. } = self;
        let Self { realloc_room_sixteenths, alignment, hardened, decay_ms, sweeper, .. } = self;
        let Self { small_code, retention_learns, huge_after_kib, dense_kib, sparse_kib, .. } = self;
        let choices = inline(&self.choices);
        let (goal, max_heap_bytes) = (self.goal.name(), self.max_heap_bytes);
        let target = self.target.name();
        let option = if self.target == Target::Linux {
            String::new()
        } else {
            format!(" --target {target}")
        };
        let text = format!(
            "# After an edit, regenerate with: heapsmith synth design.toml{option} -o .\n\
             format = {format}\n\n\
             # What it was made for, and what `heapsmith check` holds it to (0: no limit).\n\
             goal = \"{goal}\"\n\
             target = \"{target}\"\n\
             max_heap_bytes = {max_heap_bytes}\n\
             # What `heapsmith tune` chose by real runs. Editing this changes nothing below.\n\
             choices = {choices}\n\n\
             # Requests from this size get a mapping of their own, until one as large has been freed.\n\
             direct_kib = {direct_kib}\n\
             # Free memory that the process keeps before a free returns any to the system.\n\
             retained_kib = {retained_kib}\n\
             # Whether it keeps more once memory that it returned has been needed again.\n\
             retention_learns = {retention_learns}\n\
             # Free memory that has not been needed for this long is returned too.\n\
             decay_ms = {decay_ms}\n\
             # Whether a process with several threads may get one more, which does that while they idle.\n\
             sweeper = {sweeper}\n\
             # A thread gives up cached blocks each time its arena has grown by about this much.\n\
             scavenge_kib = {scavenge_kib}\n\
             # The most heaps for threads to spread over.\n\
             arenas = {arenas}\n\
             # Ask for transparent huge pages everywhere.\n\
             huge_pages = {huge_pages}\n\
             # Or only for dense blocks, once they take the first size: while the first arena is below the\n\
             # second, and in any from the third (0: never).\n\
             huge_after_kib = {huge_after_kib}\n\
             huge_below_kib = {huge_below_kib}\n\
             huge_from_kib = {huge_from_kib}\n\
             # Elsewhere, ask for up to this much ahead of the heap in one call.\n\
             populated_kib = {populated_kib}\n\
             # Large blocks, from each size up to twice it, that the program writes all over, or does not.\n\
             dense_kib = {dense_kib:?}\n\
             sparse_kib = {sparse_kib:?}\n\
             # Refill from the span that last got a free block, not from the first that did.\n\
             newest_span_first = {newest_span_first}\n\
             # A block that grows by less than this much of its size is given as much.\n\
             realloc_room_sixteenths = {realloc_room_sixteenths}\n\
             # 16, or 8 for sizes that are no multiple of 16.\n\
             alignment = {alignment}\n\
             # Encode free lists, and stop at a double or invalid free.\n\
             hardened = {hardened}\n\
             # Off Linux: compile all but malloc and free for size, not speed.\n\
             small_code = {small_code}\n\n\
             # Requests of `from` to `bytes` bytes get a block of `bytes`, cut from a span.\n\
             # Other sizes go to the coalescing back end. Classes with `birth_order` share spans.\n"
        );
        text + &SizeClass::table(&self.classes)
            + &Program::table(&self.programs)
            + &groups_toml(self)
    }
}

pub(crate) fn inline(value: &impl Serialize) -> String {
    let mut text = String::new();
    value.serialize(toml::ser::ValueSerializer::new(&mut text)).expect("TOML can hold it");
    text
}

/// The end of `design.toml`; empty if there are no groups.
fn groups_toml(design: &Design) -> String {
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
