//! A stored design as an allocator for `compare`, with its groups, which a replay of the shared
//! library would never reach.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use heapsmith_models::{
    Allocator, Backing, Block, Call, CallKind, Cause, Footprint, Observer, Stop, slot_of,
};
use heapsmith_simulator::{Contender, Instant, TraceAllocator};
use heapsmith_trace::Trace;
use rustc_hash::FxHashSet;

use crate::replay::estimator::Estimator;
use crate::replay::freestanding::{FAST_MEMORY, FreestandingReplay};
use crate::replay::matching::{self, EACH_ITS_OWN_CLASS};
use crate::replay::placements::Placements;
use crate::{Design, Target};

/// Blocks on huge pages are moved up by this, so that one range holds them all.
const HUGE_PAGES: u64 = 1 << 47;
const PAGE_BYTES: u64 = 4096;

impl Design {
    /// What it would have resident on Linux at one moment of `trace`, with its groups. It is simulated.
    pub fn resident_bytes_at(&self, trace: &Trace, instant: Instant) -> Result<u64> {
        let calls = matching::calls(self, Target::Linux, trace)?.until(instant);
        Estimator::compile(self, Target::Linux)?.final_bytes(self, &calls, &EACH_ITS_OWN_CLASS)
    }

    /// As [`Contender::parse`], and also `design:PATH`, for a `design.toml` or its folder.
    pub fn contender(name: &str) -> Result<Contender> {
        let Some((_, path)) =
            name.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("design"))
        else {
            return Contender::parse(name);
        };
        let path = Path::new(path);
        let design =
            Self::load(&if path.is_dir() { path.join("design.toml") } else { path.to_owned() })?;
        Ok(Contender::external(name, Arc::new(Stored(design))))
    }
}

#[derive(Debug)]
struct Stored(Design);

impl TraceAllocator for Stored {
    fn allocators(&self, trace: &Trace, count: usize) -> Result<Vec<Box<dyn Allocator>>> {
        let (design, mut backing) = (&self.0, Backing::default());
        let placements = if design.dram_bytes > 0 {
            backing.tiers =
                vec![(FAST_MEMORY..2 * FAST_MEMORY, 0), (2 * FAST_MEMORY..3 * FAST_MEMORY, 1)];
            let calls = matching::calls(design, Target::Freestanding, trace)?;
            FreestandingReplay::compile(design)?.place(
                &calls,
                &EACH_ITS_OWN_CLASS,
                design.dram_bytes,
            )?
        } else {
            backing.huge_pages.push(HUGE_PAGES..2 * HUGE_PAGES);
            let calls = matching::calls(design, Target::Linux, trace)?;
            Estimator::compile(design, Target::Linux)?.place(design, &calls, &EACH_ITS_OWN_CLASS)?.0
        };
        let playback = Playback {
            placements,
            backing,
            blocks: Vec::new(),
            pages: FxHashSet::default(),
            footprint: Footprint::default(),
        };
        Ok((0..count).map(|_| Box::new(playback.clone()) as Box<dyn Allocator>).collect())
    }
}

#[derive(Clone)]
struct Playback {
    placements: Placements,
    backing: Backing,
    /// By object.
    blocks: Vec<Option<Block>>,
    /// Those in which a block has ever started.
    pages: FxHashSet<u64>,
    footprint: Footprint,
}

impl Playback {
    fn next_block(&mut self) -> Result<Block, Cause> {
        let next =
            self.placements.next_if(|_| true).map_err(|error| Cause::Failed(error.to_string()))?;
        let placed = next.ok_or(Cause::OverBudget("there are more calls than the trace had"))?;
        let is_huge = placed.is_favoured && self.backing.tiers.is_empty();
        let address = placed.address + if is_huge { HUGE_PAGES } else { 0 };
        let bytes = placed.footprint_bytes;
        self.footprint = Footprint { bytes, peak_bytes: self.footprint.peak_bytes.max(bytes) };
        self.pages.insert(address / PAGE_BYTES);
        Ok(Block::new(address, address, placed.usable_bytes))
    }
}

impl Allocator for Playback {
    fn serve(
        &mut self,
        calls: &[Call],
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        for (index, call) in calls.iter().enumerate() {
            let new = (call.kind != CallKind::Free).then(|| self.next_block()).transpose();
            let new = new.map_err(|cause| Stop { index, cause })?;
            let old = std::mem::replace(slot_of(&mut self.blocks, call.object), new);
            observer.iter_mut().for_each(|observer| observer.served(call, old, new));
        }
        Ok(())
    }

    fn footprint(&self) -> Footprint {
        self.footprint
    }

    fn known_mean_and_final_bytes(&self) -> Option<(u64, u64)> {
        self.placements.mean_and_final_bytes
    }

    fn live_blocks(&self) -> Box<dyn Iterator<Item = Block> + '_> {
        Box::new(self.blocks.iter().flatten().copied())
    }

    fn holds_page(&mut self, address: u64) -> bool {
        self.pages.contains(&(address / PAGE_BYTES))
    }

    fn backing(&self) -> Backing {
        self.backing.clone()
    }
}
