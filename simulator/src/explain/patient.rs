//! An allocator in replay whose every block is followed, so that its pages can be accounted for.

use std::ops::Range;

use anyhow::Result;
use heapsmith_models::{Allocator, Block, Call, Observer, slot_of};
use heapsmith_trace::StackId;
use rustc_hash::FxHashMap;

use crate::machine::PAGE_BYTES;
use crate::native::{NativeAllocator, Purged};

/// Pages are looked at in regions of so many. That is a huge page, which one write can bring in.
pub(super) const REGION_PAGES: usize = 512;

#[derive(Clone, Copy)]
pub(super) struct Object {
    pub block: Block,
    pub size: u64,
    pub stack: StackId,
}

/// All is by the numbers of objects, stacks and regions.
#[derive(Default)]
pub(super) struct Followed {
    objects: Vec<Option<Object>>,
    pub made_blocks: Vec<u64>,
    /// Whether a block has ever lain on each page.
    pub used_pages: FxHashMap<u64, [bool; REGION_PAGES]>,
    pub live_bytes: u64,
    header_bytes: u64,
}

impl Followed {
    pub fn live(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().flatten()
    }
}

pub(super) fn pages_of(block: Block) -> Range<u64> {
    block.start / PAGE_BYTES..block.end().div_ceil(PAGE_BYTES)
}

impl Observer for Followed {
    fn metadata_read(&mut self, _: u64, _: u64) {}

    fn metadata_written(&mut self, _: u64, _: u64) {}

    fn metadata_walked(&mut self, _: u64, _: &mut dyn Iterator<Item = u64>) {}

    fn served(&mut self, call: &Call, _: Option<Block>, new: Option<Block>) {
        let object = new.map(|Block { address, start, bytes, .. }| {
            let block = Block::new(address, start - self.header_bytes, bytes + self.header_bytes);
            let (Range { mut start, end }, length) = (pages_of(block), REGION_PAGES as u64);
            while start < end {
                let used = self.used_pages.entry(start / length).or_insert([false; _]);
                let count = (length - start % length).min(end - start);
                used[(start % length) as usize..][..count as usize].fill(true);
                start += count;
            }
            *slot_of(&mut self.made_blocks, call.site) += 1;
            self.live_bytes += call.size;
            Object { block, size: call.size, stack: StackId(call.site) }
        });
        let old = std::mem::replace(slot_of(&mut self.objects, call.object), object);
        self.live_bytes -= old.map_or(0, |old| old.size);
    }
}

pub(super) enum Heap {
    Real(Box<NativeAllocator>),
    Model(Box<dyn Allocator>),
}

impl Heap {
    pub fn allocator(&mut self) -> &mut dyn Allocator {
        match self {
            Self::Real(real) => &mut **real,
            Self::Model(model) => &mut **model,
        }
    }

    pub fn purged(&mut self) -> Result<Option<Purged>> {
        match self {
            Self::Real(real) => real.purged(),
            Self::Model(_) => Ok(None),
        }
    }

    pub fn holds(&mut self, pages: Range<u64>) -> Vec<bool> {
        match self {
            Self::Real(real) => real.residence.holds(pages),
            Self::Model(model) => pages.map(|page| model.holds_page(page * PAGE_BYTES)).collect(),
        }
    }

    pub fn is_blank(&self, page: u64) -> bool {
        matches!(self, Self::Real(real) if real.residence.is_blank(page))
    }
}

pub(super) struct Patient {
    pub heap: Heap,
    pub followed: Followed,
}

impl Patient {
    pub fn new(heap: Heap) -> Self {
        let header_bytes = if let Heap::Real(real) = &heap { real.header_bytes() } else { 0 };
        Self { heap, followed: Followed { header_bytes, ..Followed::default() } }
    }
}
