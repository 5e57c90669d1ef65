//! Every model, with its parameters and how to build it. `docs/results/models.md` says how each was
//! checked and how the sizes of the real code were measured.

use serde::Serialize;

use crate::Allocator;
use crate::allocators::General;
use crate::allocators::*;
use crate::model::Model;
use crate::modelled::Modelled;
use crate::parts::ifmalloc::IfMalloc;
use crate::parts::kmalloc::{Caches, Kmalloc};
use crate::settings::{FROM_TRACE, Settings};

/// A value that follows a model's name, as in `tinyalloc:blocks=200000`.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Parameter {
    /// Its key.
    pub name: &'static str,
    /// As it would be written.
    pub default: &'static str,
    /// In a phrase.
    pub meaning: &'static str,
}

/// What is known of a model before it is built.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// As `--allocators` takes it.
    pub name: &'static str,
    /// The algorithm, in a phrase.
    pub summary: &'static str,
    /// The real code that gave the same addresses, if there is any.
    pub checked_against: Option<&'static str>,
    /// The size of that code on x86-64, measured once.
    pub code_bytes: Option<u64>,
    /// What it aligns objects of more than 8 bytes to, at least.
    pub alignment: u64,
    /// Whether freed memory is used again.
    pub frees: bool,
    /// All that it takes.
    pub parameters: &'static [Parameter],
    /// Gives nothing if the heap is too small.
    #[serde(skip)]
    pub(crate) build: fn(&Settings) -> Option<Box<dyn Allocator>>,
}

const fn parameter(name: &'static str, default: &'static str, meaning: &'static str) -> Parameter {
    Parameter { name, default, meaning }
}

const HEAP: Parameter = parameter("heap", "1TiB", "the memory that it is given");
const MAPPINGS: Parameter = parameter("mappings", "true", "serve the program's own mappings too");
const CORES: Parameter = parameter(
    "cores",
    FROM_TRACE,
    "cores that the threads are dealt to; by default one each, up to 64",
);
const IFMALLOC: Parameter =
    parameter("ifmalloc", "false", "add Unikraft's wrapper, with 16 bytes for each object");
const GENERAL: Parameter =
    parameter("general", "tlsf", "what serves the rest: tlsf, bbuddy or tinyalloc");
const GENERAL_BLOCKS: Parameter =
    parameter("blocks", "200000", "descriptors, if that is tinyalloc");
pub(crate) const IFMALLOC_CODE_BYTES: u64 = 370;

fn boxed(model: impl Model + 'static, settings: &Settings) -> Option<Box<dyn Allocator>> {
    Some(Modelled::boxed(model, settings.mappings))
}

fn wrapped(model: impl Model + 'static, settings: &Settings) -> Option<Box<dyn Allocator>> {
    if settings.ifmalloc { boxed(IfMalloc(model), settings) } else { boxed(model, settings) }
}

fn kmalloc(caches: impl Caches + 'static, settings: &Settings) -> Option<Box<dyn Allocator>> {
    boxed(Kmalloc::new(settings.heap, caches), settings)
}

/// What an entry has unless it says otherwise.
const USUAL: ModelInfo = ModelInfo {
    name: "",
    summary: "",
    checked_against: None,
    code_bytes: None,
    alignment: 16,
    frees: true,
    parameters: &[],
    build: |_| None,
};

/// All models.
pub const MODELS: &[ModelInfo] = &[
    ModelInfo {
        name: "tlsf",
        summary: "Two-level segregated fit with immediate coalescing",
        checked_against: Some("TLSF 2.4.6"),
        code_bytes: Some(4379),
        parameters: &[HEAP, IFMALLOC],
        build: |set| wrapped(Tlsf::new(set.heap), set),
        ..USUAL
    },
    ModelInfo {
        name: "bbuddy",
        summary: "Unikraft's page buddy: a power of two pages for each object",
        checked_against: Some("Unikraft 0.17"),
        code_bytes: Some(2801),
        parameters: &[
            // Its footprint has the whole bitmap, so a huge default would inflate that.
            Parameter { default: "4GiB", ..HEAP },
            parameter(
                "regions",
                "none",
                "a guest's own memory instead, as in 0x11000-0xa0000/0x347000-0x7fe0000",
            ),
            MAPPINGS,
        ],
        build: |set| match &set.regions[..] {
            [] => boxed(BinaryBuddy::new(set.heap), set),
            regions => boxed(BinaryBuddy::in_regions(regions), set),
        },
        ..USUAL
    },
    ModelInfo {
        name: "tinyalloc",
        summary: "First fit over a fixed number of linked descriptors",
        checked_against: Some("Unikraft's tinyalloc"),
        code_bytes: Some(1223),
        alignment: 8,
        parameters: &[
            HEAP,
            parameter("blocks", "2048", "descriptors, for blocks free or in use"),
            IFMALLOC,
        ],
        build: |set| wrapped(TinyAlloc::new(set.heap, set.blocks)?, set),
        ..USUAL
    },
    ModelInfo {
        name: "region",
        summary: "A bump pointer that never frees",
        checked_against: Some("Unikraft 0.17"),
        code_bytes: Some(783),
        alignment: 8,
        frees: false,
        parameters: &[HEAP],
        build: |set| boxed(Region::new(set.heap), set),
    },
    ModelInfo {
        name: "pools",
        summary: "lwIP's fixed pools over a general allocator",
        checked_against: Some("lwIP 2.1"),
        alignment: 8,
        parameters: &[
            HEAP,
            parameter("sizes", "256/512/1560", "of the pools' blocks"),
            parameter("count", "6000", "blocks in each pool"),
            parameter("align", "8", "of the blocks; Unikraft's lwIP has 1"),
            GENERAL,
            GENERAL_BLOCKS,
        ],
        build: |set| boxed(Pools::new(set)?, set),
        ..USUAL
    },
    ModelInfo {
        name: "mimalloc-unikraft",
        summary: "mimalloc 1.6 in 256 MiB regions, with no demand paging",
        checked_against: Some("mimalloc 1.6.1"),
        code_bytes: Some(44_513),
        parameters: &[
            HEAP,
            parameter("port", "false", "get each region twice, as the published port does"),
        ],
        build: |set| boxed(Mimalloc::new(set.heap, set.port), set),
        ..USUAL
    },
    ModelInfo {
        name: "customalloc",
        summary: "Free lists for the commonest sizes over a general allocator",
        alignment: 8,
        parameters: &[
            HEAP,
            parameter("classes", "16", "how many sizes to take from the trace"),
            parameter("sizes", FROM_TRACE, "those that get a list, as in 16/32/80"),
            GENERAL,
            GENERAL_BLOCKS,
        ],
        build: |set| boxed(CustoMalloc::new(set.sizes(), General::new(set, set.heap)?), set),
        ..USUAL
    },
    ModelInfo {
        name: "osv",
        summary: "OSv: per-core pools to 1 KiB, then pages and page ranges",
        checked_against: Some("OSv"),
        code_bytes: Some(27_369),
        parameters: &[HEAP, CORES, MAPPINGS],
        build: |set| boxed(Osv::new(set.heap, set.cores()), set),
        ..USUAL
    },
    ModelInfo {
        name: "osv-llfree",
        summary: "OSv's pools, and mappings with no header, over LLFree",
        checked_against: Some("Lindbüchl's OSv"),
        code_bytes: Some(29_419),
        parameters: &[HEAP, CORES, MAPPINGS],
        build: |set| boxed(OsvLlFree::new(set.heap, set.cores()), set),
        ..USUAL
    },
    ModelInfo {
        name: "ucat",
        summary: "Power-of-two slabs in 2 MiB pages of DRAM and NVM",
        parameters: &[
            HEAP,
            parameter("dram", "1", "DRAM's share"),
            parameter("nvm", "0", "NVM's share"),
            MAPPINGS,
        ],
        build: |set| boxed(UCat::new(set.heap, [set.dram, set.nvm])?, set),
        ..USUAL
    },
    ModelInfo {
        name: "l4-list",
        summary: "First fit over an ordered list of 1 KiB chunks",
        checked_against: Some("L4Re's list allocator"),
        parameters: &[HEAP, MAPPINGS],
        build: |set| boxed(L4List::new(set.heap), set),
        ..USUAL
    },
    ModelInfo {
        name: "l4-bitmap",
        summary: "First fit over a bitmap of 1 KiB chunks, with smallpools",
        parameters: &[
            HEAP,
            parameter("smallpools", "true", "pools for objects under 1 KiB"),
            MAPPINGS,
        ],
        build: |set| boxed(L4Bitmap::new(set.heap, set.smallpools), set),
        ..USUAL
    },
    ModelInfo {
        name: "buddy",
        summary: "Linux's page buddy alone",
        checked_against: Some("Linux 6.1"),
        code_bytes: Some(613),
        parameters: &[HEAP, MAPPINGS],
        build: |set| kmalloc(NoCaches, set),
        ..USUAL
    },
    ModelInfo {
        name: "slab",
        summary: "Linux's SLAB: per-core arrays over slabs",
        checked_against: Some("Linux 6.1"),
        code_bytes: Some(4110),
        parameters: &[HEAP, CORES, MAPPINGS],
        build: |set| kmalloc(SlabCaches::new(set.cores()), set),
        ..USUAL
    },
    ModelInfo {
        name: "slob",
        summary: "Linux's SLOB: first fit inside pages on three lists",
        checked_against: Some("Linux 6.1"),
        code_bytes: Some(3606),
        alignment: 8,
        parameters: &[HEAP, MAPPINGS],
        build: |set| kmalloc(Slob::new(), set),
        ..USUAL
    },
    ModelInfo {
        name: "slub",
        summary: "Linux's SLUB: a slab for each core and size",
        checked_against: Some("Linux 6.1"),
        code_bytes: Some(3938),
        parameters: &[HEAP, CORES, MAPPINGS],
        build: |set| kmalloc(Slub::new(set.cores()), set),
        ..USUAL
    },
];
