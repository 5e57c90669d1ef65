//! A design, its rules, and its form as `design.toml`.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::size_class::{STEP, check_classes};
use crate::{Goal, Group, Program, SizeClass, groups};

const FORMAT: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Realloc uses no larger class.
pub(crate) const LARGEST_SMALL: u32 = 1024;
pub(crate) const MAX_CLASSES: usize = 255;
const DIRECT_KIB: std::ops::RangeInclusive<u32> = 256..=16 * 1024;
const MAX_ARENAS: u32 = 256;
pub(crate) const MAX_POLICY_KIB: u32 = 1 << 20;

/// Everything that makes one generated allocator differ from another.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Design {
    pub(crate) format: u32,
    /// What it was made for, and what a check holds it to. It does not affect the C.
    #[serde(default)]
    pub goal: Goal,
    /// Likewise; 0 for no limit.
    #[serde(default)]
    pub max_heap_bytes: u64,
    /// Requests from this size get a mapping of their own, until one as large has been freed.
    pub direct_kib: u32,
    /// Free memory that an arena keeps before it returns any to the system.
    pub retained_kib: u32,
    /// A thread gives up cached blocks each time its arena has grown by about this much.
    pub scavenge_kib: u32,
    /// Independent heaps for threads to spread over.
    pub arenas: u32,
    /// Ask for transparent huge pages everywhere.
    pub huge_pages: bool,
    /// The first arena grows by huge pages until it would pass this size.
    #[serde(default)]
    pub huge_below_kib: u32,
    /// Any arena does from this size on; 0 for never.
    #[serde(default)]
    pub huge_from_kib: u32,
    /// Otherwise it asks for up to this much ahead in one call, and saves the page faults.
    #[serde(default)]
    pub populated_kib: u32,
    /// Refill from the span that last got a free block, not from the first that did.
    #[serde(default)]
    pub newest_span_first: bool,
    /// A block that grows by less than this much of its size is given as much.
    #[serde(default = "usual_realloc_room")]
    pub realloc_room_sixteenths: u32,
    /// 16, or 8 for sizes that are no multiple of 16.
    #[serde(default = "usual_alignment")]
    pub alignment: u32,
    /// Encode free lists, and stop at a double or invalid free.
    #[serde(default)]
    pub hardened: bool,
    /// In ascending order. Sizes that none covers go to the coalescing back end.
    pub classes: Vec<SizeClass>,
    /// Those that it was made for, if known. They do not affect the C.
    #[serde(default)]
    pub programs: Vec<Program>,
    /// The fast memory that it was made for; 0 for none. It does not affect the C.
    #[serde(default)]
    pub dram_bytes: u64,
    /// The build id of each file that the groups' return addresses are in. Without any, they go by marks.
    #[serde(default)]
    pub modules: BTreeMap<String, String>,
    /// Objects that have spans of their own.
    #[serde(default)]
    pub groups: Vec<Group>,
}

pub(crate) fn arenas_for(threads: u32) -> u32 {
    threads.clamp(8, MAX_ARENAS)
}

fn usual_realloc_room() -> u32 {
    1
}

fn usual_alignment() -> u32 {
    STEP
}

impl Design {
    pub(crate) fn with_classes(classes: Vec<SizeClass>) -> Self {
        Self {
            format: FORMAT,
            goal: Goal::default(),
            max_heap_bytes: 0,
            direct_kib: 1024,
            retained_kib: 2048,
            scavenge_kib: 64,
            arenas: arenas_for(1),
            huge_pages: false,
            huge_below_kib: 0,
            huge_from_kib: 0,
            populated_kib: 0,
            newest_span_first: false,
            realloc_room_sixteenths: usual_realloc_room(),
            alignment: usual_alignment(),
            hardened: false,
            classes,
            programs: Vec::new(),
            dram_bytes: 0,
            modules: BTreeMap::new(),
            groups: Vec::new(),
        }
    }

    /// The number of a size's class, from 1; 0 if it has none.
    pub(crate) fn class_of(&self, size: u64) -> u8 {
        let index = self.classes.partition_point(|class| u64::from(class.bytes) < size);
        let class = self.classes.get(index).filter(|class| u64::from(class.from) <= size.max(1));
        class.map_or(0, |_| index as u8 + 1)
    }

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
        let Self { realloc_room_sixteenths, alignment, hardened, .. } = self;
        let (goal, max_heap_bytes) = (self.goal.name(), self.max_heap_bytes);
        let text = format!(
            "# After an edit, regenerate with: heapsmith synth design.toml -o .\n\
             format = {format}\n\n\
             # What it was made for, and what `heapsmith check` holds it to (0: no limit).\n\
             goal = \"{goal}\"\n\
             max_heap_bytes = {max_heap_bytes}\n\n\
             # Requests from this size get a mapping of their own, until one as large has been freed.\n\
             direct_kib = {direct_kib}\n\
             # Free memory that an arena keeps before it returns any to the system.\n\
             retained_kib = {retained_kib}\n\
             # A thread gives up cached blocks each time its arena has grown by about this much.\n\
             scavenge_kib = {scavenge_kib}\n\
             # Independent heaps for threads to spread over.\n\
             arenas = {arenas}\n\
             # Ask for transparent huge pages everywhere.\n\
             huge_pages = {huge_pages}\n\
             # Or only for small blocks: while the first arena is below one size, and in any from another (0: never).\n\
             huge_below_kib = {huge_below_kib}\n\
             huge_from_kib = {huge_from_kib}\n\
             # Elsewhere, ask for up to this much ahead of the heap in one call.\n\
             populated_kib = {populated_kib}\n\
             # Refill from the span that last got a free block, not from the first that did.\n\
             newest_span_first = {newest_span_first}\n\
             # A block that grows by less than this much of its size is given as much.\n\
             realloc_room_sixteenths = {realloc_room_sixteenths}\n\
             # 16, or 8 for sizes that are no multiple of 16.\n\
             alignment = {alignment}\n\
             # Encode free lists, and stop at a double or invalid free.\n\
             hardened = {hardened}\n\n\
             # Requests of `from` to `bytes` bytes get a block of `bytes`, cut from a span.\n\
             # Other sizes go to the coalescing back end.\n"
        );
        text + &SizeClass::table(&self.classes)
            + &Program::table(&self.programs)
            + &groups::to_toml(self)
    }

    /// Fails, naming the rule, if the C would not be sound with these values.
    pub fn check(&self) -> Result<()> {
        let limits = [
            ("direct_kib", self.direct_kib, DIRECT_KIB),
            ("retained_kib", self.retained_kib, 0..=MAX_POLICY_KIB),
            ("scavenge_kib", self.scavenge_kib, 0..=MAX_POLICY_KIB),
            ("arenas", self.arenas, 1..=MAX_ARENAS),
            ("huge_below_kib", self.huge_below_kib, 0..=MAX_POLICY_KIB),
            ("huge_from_kib", self.huge_from_kib, 0..=MAX_POLICY_KIB),
            ("populated_kib", self.populated_kib, 0..=2048),
            ("realloc_room_sixteenths", self.realloc_room_sixteenths, 0..=8),
        ];
        ensure!(
            [8, STEP].contains(&self.alignment),
            "alignment is {}, and must be 8 or 16",
            self.alignment
        );
        for (key, value, range) in limits {
            ensure!(
                range.contains(&value),
                "{key} is {value}, and must be from {} to {}",
                range.start(),
                range.end()
            );
        }
        ensure!(
            (1..=MAX_CLASSES).contains(&self.classes.len()),
            "it must have from 1 to {MAX_CLASSES} classes"
        );
        check_classes(&self.classes, self.alignment)?;
        groups::check(self)
    }
}
