//! Where a generated allocator will run, and what it is made of there.

use anyhow::{Result, ensure};

use crate::design::MAX_CLASSES;
use crate::design::tree::Tree;
use crate::{Design, SizeClass};

const PAGE: u32 = 4096;
/// Page-aligned requests of up to this many pages have a class, where there is no kernel to map them.
const PAGE_CLASSES: u32 = 8;
const PAGES_PER_SPAN: u32 = 32;

/// The system that an allocator is generated for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// A Linux process, linked dynamically or statically.
    #[default]
    Linux,
    /// Any 64-bit machine, given its memory by calls.
    Freestanding,
    /// The same, as an external library for Unikraft.
    Unikraft,
}

/// The building blocks of one C file. The design's tables, the counters and the contexts go
/// between `prelude` and `layers`.
pub(crate) struct Blocks {
    pub header: &'static str,
    pub prelude: [&'static str; 2],
    /// Each uses only those before it.
    pub layers: &'static [&'static [&'static str]],
    /// How to build it, and the routes that a request takes.
    pub overview: &'static str,
}

/// All that decides where a block goes. The search's model has these too.
pub(crate) const LINUX_CORE: &[&str] = &[
    include_str!("../../c/common/classes.h"),
    include_str!("../../c/system.h"),
    include_str!("../../c/owners.h"),
    include_str!("../../c/symbols.h"),
    include_str!("../../c/host.h"),
    include_str!("../../c/foreign.h"),
    include_str!("../../c/locks.h"),
    include_str!("../../c/direct.h"),
    include_str!("../../c/layout.h"),
    include_str!("../../c/segments.h"),
    include_str!("../../c/paging.h"),
    include_str!("../../c/common/bins.h"),
    include_str!("../../c/common/chunks.h"),
    include_str!("../../c/heap.h"),
    include_str!("../../c/common/links.h"),
    include_str!("../../c/common/live.h"),
    include_str!("../../c/common/spans.h"),
    include_str!("../../c/arenas.h"),
    include_str!("../../c/thread_ends.h"),
    include_str!("../../c/fork.h"),
    include_str!("../../c/cache.h"),
    include_str!("../../c/routing.h"),
    include_str!("../../c/realloc.h"),
];

const LINUX: Blocks = Blocks {
    header: include_str!("../../c/heapsmith_alloc.h"),
    prelude: [include_str!("../../c/base.h"), include_str!("../../c/common/common.h")],
    layers: &[
        LINUX_CORE,
        &[
            include_str!("../../c/interface.c"),
            include_str!("../../c/unloading.c"),
            include_str!("../../c/exceptions.h"),
            include_str!("../../c/cxx.c"),
            include_str!("../../c/deep_binding.c"),
            include_str!("../../c/usage.h"),
            include_str!("../../c/glibc.c"),
            include_str!("../../c/extensions.h"),
            include_str!("../../c/jemalloc.c"),
            include_str!("../../c/mallctl.c"),
            include_str!("../../c/tcmalloc.c"),
            include_str!("../../c/common/checker.h"),
            include_str!("../../c/inspection.c"),
        ],
    ],
    overview:
        " *     cc -std=c11 -O2 -fPIC -shared -pthread heapsmith_alloc.c -o libheapsmith_alloc.so
 *
 * The design comes first, then the layers, each using only those before it. A request takes
 * one of three routes:
 *
 *     a size with a class   thread cache -> span -> heap -> system
 *     another size                                  heap -> system
 *     DIRECT_BYTES or more                        direct -> system
 *
 * All that follows the interface is for fitting into a process: C++, plugins, statistics, and the
 * extensions of the allocators that this one displaces.",
};

const BARE_HEADER: &str = include_str!("../../c/bare/heapsmith_alloc.h");
const BARE: Blocks = Blocks {
    header: BARE_HEADER,
    prelude: [include_str!("../../c/bare/base.h"), include_str!("../../c/common/common.h")],
    layers: &[&[
        include_str!("../../c/common/classes.h"),
        include_str!("../../c/bare/layout.h"),
        include_str!("../../c/common/bins.h"),
        include_str!("../../c/common/chunks.h"),
        include_str!("../../c/bare/heap.h"),
        include_str!("../../c/common/links.h"),
        include_str!("../../c/common/live.h"),
        include_str!("../../c/common/spans.h"),
        include_str!("../../c/bare/cache.h"),
        include_str!("../../c/bare/routing.h"),
        include_str!("../../c/bare/pages.h"),
        include_str!("../../c/common/checker.h"),
        // The file compiles alone, so it has the header's declarations.
        BARE_HEADER,
        include_str!("../../c/bare/interface.c"),
    ]],
    overview: " *     cc -std=c11 -O2 -ffreestanding -c heapsmith_alloc.c
 *
 * The design comes first, then the layers, each using only those before it. A request takes
 * one of two routes:
 *
 *     a size with a class, or a few aligned pages   cache -> span -> heap -> region
 *     another size                                                   heap -> region",
};

const UNIKRAFT_FILES: [(&str, &str); 5] = [
    ("Config.uk", include_str!("../../c/unikraft/Config.uk")),
    ("Makefile.uk", include_str!("../../c/unikraft/Makefile.uk")),
    ("exportsyms.uk", include_str!("../../c/unikraft/exportsyms.uk")),
    ("glue.c", include_str!("../../c/unikraft/glue.c")),
    ("README.md", include_str!("../../c/unikraft/README.md")),
];

impl Target {
    pub(crate) fn blocks(self) -> &'static Blocks {
        if self == Self::Linux { &LINUX } else { &BARE }
    }

    /// Those that are the same for every design, with their names.
    pub(crate) fn fixed_files(self) -> &'static [(&'static str, &'static str)] {
        if self == Self::Unikraft { &UNIKRAFT_FILES } else { &[] }
    }

    pub(crate) fn tree(self, design: &Design) -> Result<Tree<'_>> {
        Tree::of(design, self.page_classes(design)?.len(), self != Self::Linux)
    }

    /// They follow the design's own classes, and only aligned requests reach them.
    pub(crate) fn page_classes(self, design: &Design) -> Result<Vec<SizeClass>> {
        if self == Self::Linux {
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
        };
        Ok((1..=PAGE_CLASSES).map(class).collect())
    }
}
