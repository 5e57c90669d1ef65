//! Where a generated allocator will run, and what it is made of there.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::design::MAX_CLASSES;
use crate::design::tree::Tree;
use crate::{Design, SizeClass};

const PAGE: u32 = 4096;
/// Page-aligned requests of up to this many pages have a class, where there is no kernel to map them.
pub(crate) const PAGE_CLASSES: u32 = 8;
const PAGES_PER_SPAN: u32 = 32;

/// The system that an allocator is generated for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Target {
    /// A Linux process, linked dynamically or statically.
    #[default]
    Linux,
    /// Any 64-bit machine, given its memory by calls.
    Freestanding,
    /// The same, as an external library for Unikraft.
    Unikraft,
    /// A Linux program on Unikraft's ELF loader.
    ElfLoader,
}

/// The building blocks of one C file. The design's tables, the counters and the contexts go
/// between `prelude` and `layers`.
pub(crate) struct Blocks {
    pub header: &'static str,
    pub prelude: [&'static str; 2],
    /// Each uses only those before it.
    pub layers: Vec<&'static str>,
    /// The opening comment: how to build it, a glossary, and a picture of its memory.
    pub overview: &'static str,
}

/// All that decides where a block goes in a process. The estimator has these too, over a simulated kernel.
pub(crate) fn process_core(target: Target) -> Vec<&'static str> {
    let (paging, shortage) = match target {
        Target::ElfLoader => (
            include_str!("../../c/linux/loader/paging.h"),
            Some(include_str!("../../c/linux/loader/shortage.h")),
        ),
        _ => (include_str!("../../c/linux/memory/paging.h"), None),
    };
    let below = [
        include_str!("../../c/core/classes.h"),
        include_str!("../../c/linux/process/system.h"),
        include_str!("../../c/linux/process/owners.h"),
        include_str!("../../c/linux/process/symbols.h"),
        include_str!("../../c/linux/process/host.h"),
        include_str!("../../c/linux/process/foreign.h"),
        include_str!("../../c/linux/process/locks.h"),
        include_str!("../../c/linux/memory/density.h"),
        include_str!("../../c/linux/memory/direct.h"),
        include_str!("../../c/linux/memory/geometry.h"),
        include_str!("../../c/linux/memory/segments.h"),
        paging,
        include_str!("../../c/linux/memory/residence.h"),
        include_str!("../../c/core/bins.h"),
        include_str!("../../c/core/chunks.h"),
        include_str!("../../c/linux/memory/heap.h"),
        include_str!("../../c/linux/memory/budget.h"),
        include_str!("../../c/core/links.h"),
        include_str!("../../c/core/live.h"),
        include_str!("../../c/core/spans.h"),
        include_str!("../../c/linux/memory/thinning.h"),
        include_str!("../../c/linux/memory/draining.h"),
        include_str!("../../c/linux/memory/mixed_spans.h"),
        include_str!("../../c/linux/threads/inbox.h"),
        include_str!("../../c/linux/threads/arenas.h"),
        include_str!("../../c/linux/threads/returns.h"),
        include_str!("../../c/linux/threads/decay.h"),
        include_str!("../../c/linux/threads/sweeper.h"),
        include_str!("../../c/linux/threads/pace.h"),
        include_str!("../../c/linux/threads/sharing.h"),
        include_str!("../../c/linux/threads/streams.h"),
        include_str!("../../c/linux/threads/thread_ends.h"),
        include_str!("../../c/linux/threads/fork.h"),
        include_str!("../../c/linux/threads/cache.h"),
    ];
    let above = [include_str!("../../c/linux/routing.h"), include_str!("../../c/linux/realloc.h")];
    below.into_iter().chain(shortage).chain(above).collect()
}

fn process_blocks(target: Target) -> Blocks {
    let kernel =
        [include_str!("../../c/linux/kernel.h"), include_str!("../../c/linux/loader/kernel.h")];
    let kernel = if target == Target::ElfLoader { &kernel[..] } else { &kernel[..1] };
    let interface = [
        include_str!("../../c/linux/interface.c"),
        include_str!("../../c/linux/compat/unloading.c"),
        include_str!("../../c/linux/compat/exceptions.h"),
        include_str!("../../c/linux/compat/cxx.c"),
        include_str!("../../c/linux/compat/deep_binding.c"),
        include_str!("../../c/linux/compat/usage.h"),
        include_str!("../../c/linux/compat/glibc.c"),
        include_str!("../../c/linux/compat/extensions.h"),
        include_str!("../../c/linux/compat/jemalloc.c"),
        include_str!("../../c/linux/compat/mallctl.c"),
        include_str!("../../c/linux/compat/tcmalloc.c"),
        include_str!("../../c/core/checker.h"),
        include_str!("../../c/linux/inspection.c"),
    ];
    Blocks {
        header: include_str!("../../c/linux/heapsmith_alloc.h"),
        prelude: [include_str!("../../c/linux/base.h"), include_str!("../../c/core/common.h")],
        layers: [kernel, &process_core(target), &interface].concat(),
        overview: include_str!("../../c/linux/overview.h"),
    }
}

fn freestanding_blocks() -> Blocks {
    let header = include_str!("../../c/freestanding/heapsmith_alloc.h");
    Blocks {
        header,
        prelude: [
            include_str!("../../c/core/common.h"),
            include_str!("../../c/freestanding/base.h"),
        ],
        layers: vec![
            include_str!("../../c/core/classes.h"),
            include_str!("../../c/freestanding/geometry.h"),
            include_str!("../../c/core/bins.h"),
            include_str!("../../c/core/chunks.h"),
            include_str!("../../c/freestanding/heap.h"),
            include_str!("../../c/core/links.h"),
            include_str!("../../c/core/live.h"),
            include_str!("../../c/core/spans.h"),
            include_str!("../../c/freestanding/cores.h"),
            include_str!("../../c/freestanding/cache.h"),
            include_str!("../../c/freestanding/routing.h"),
            include_str!("../../c/freestanding/pages.h"),
            include_str!("../../c/core/checker.h"),
            // The file compiles alone, so it has the header's declarations.
            header,
            include_str!("../../c/freestanding/interface.c"),
        ],
        overview: include_str!("../../c/freestanding/overview.h"),
    }
}

const UNIKRAFT_FILES: [(&str, &str); 5] = [
    ("Config.uk", include_str!("../../c/unikraft/Config.uk")),
    ("Makefile.uk", include_str!("../../c/unikraft/Makefile.uk")),
    ("exportsyms.uk", include_str!("../../c/unikraft/exportsyms.uk")),
    ("glue.c", include_str!("../../c/unikraft/glue.c")),
    ("README.md", include_str!("../../c/unikraft/README.md")),
];

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let mut all =
            [Self::Linux, Self::Freestanding, Self::Unikraft, Self::ElfLoader].into_iter();
        all.find(|target| target.name().eq_ignore_ascii_case(&name)).ok_or_else(|| {
            format!(
                "unknown target {name:?}; choose from linux, freestanding, unikraft and elf-loader"
            )
        })
    }
}

impl Target {
    /// As `--target` and `design.toml` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Freestanding => "freestanding",
            Self::Unikraft => "unikraft",
            Self::ElfLoader => "elf-loader",
        }
    }

    /// Whether the allocator is a process's, and maps its own memory. Otherwise it is given a heap.
    pub fn is_hosted(self) -> bool {
        matches!(self, Self::Linux | Self::ElfLoader)
    }

    pub(crate) fn blocks(self) -> Blocks {
        if self.is_hosted() { process_blocks(self) } else { freestanding_blocks() }
    }

    /// Those that are the same for every design, with their names.
    pub(crate) fn fixed_files(self) -> &'static [(&'static str, &'static str)] {
        if self == Self::Unikraft { &UNIKRAFT_FILES } else { &[] }
    }

    pub(crate) fn tree(self, design: &Design) -> Result<Tree<'_>> {
        Tree::of(design, self.page_classes(design)?.len(), !self.is_hosted())
    }

    /// They follow the design's own classes, and only aligned requests reach them.
    pub(crate) fn page_classes(self, design: &Design) -> Result<Vec<SizeClass>> {
        if self.is_hosted() {
            return Ok(Vec::new());
        }
        let most = MAX_CLASSES - PAGE_CLASSES as usize;
        ensure!(
            design.classes.len() <= most,
            "a design for this target can have at most {most} classes"
        );
        // A span ends with its descriptor, which takes one more KiB.
        let span_kib = |pages: u32| pages * PAGE / 1024 + 1;
        let class = |pages: u32| SizeClass {
            from: pages * PAGE,
            bytes: pages * PAGE,
            first_span_kib: span_kib(pages),
            span_kib: span_kib(PAGES_PER_SPAN / pages * pages),
            cached_blocks: (PAGE_CLASSES / pages) as u16,
            birth_order: false,
        };
        Ok((1..=PAGE_CLASSES).map(class).collect())
    }
}
