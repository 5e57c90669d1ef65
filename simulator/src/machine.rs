//! The simulated machine.

pub(crate) const LINE_BYTES: u64 = 64;
pub(crate) const PAGE_BYTES: u64 = 4096;

/// One cache or TLB.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    /// Lines or pages.
    pub entries: usize,
    pub ways: usize,
    /// What an access costs when this level has it.
    pub cycles: u64,
}

/// Cache and TLB geometry, and what a hit at each level costs.
#[derive(Clone, Debug)]
pub struct Machine {
    pub(crate) caches: [Level; 3],
    pub(crate) memory_cycles: u64,
    pub(crate) tlbs: [Level; 2],
    pub(crate) page_walk_cycles: u64,
    pub(crate) gigahertz: f64,
}

impl Machine {
    /// Round figures for a server core, not those of any one product. `docs/compare.md` lists them.
    pub fn generic() -> Self {
        let cache = |kib: usize, ways: usize, cycles: u64| Level {
            entries: kib * 1024 / LINE_BYTES as usize,
            ways,
            cycles,
        };
        Self {
            caches: [cache(32, 8, 4), cache(1024, 16, 14), cache(16 * 1024, 16, 45)],
            memory_cycles: 240,
            tlbs: [
                Level { entries: 64, ways: 4, cycles: 0 },
                Level { entries: 1536, ways: 12, cycles: 7 },
            ],
            page_walk_cycles: 35,
            gigahertz: 3.0,
        }
    }
}
