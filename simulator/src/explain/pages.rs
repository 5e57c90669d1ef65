//! Accounts for a heap page by page, and charges what is pinned to the blocks that pin it.

use std::cmp::Reverse;

use anyhow::Result;
use heapsmith_sites::Usage;
use heapsmith_trace::StackId;
use rustc_hash::FxHashMap;

use super::patient::{Followed, Object, Patient, REGION_PAGES, pages_of};
use super::results::{Parts, PinningSite, PinningSize, PinningStack};
use crate::machine::PAGE_BYTES;

/// An allocator frees a whole slab or nothing. An empty page that outlasts a purge is taken to share
/// its slab with the nearest live block, if that is within so many pages.
const SLAB_PAGES: usize = 16;
const SIZES_SHOWN: usize = 5;

#[derive(Clone, Copy, Default)]
struct Page {
    blocks: u16,
    /// Within those blocks.
    taken_bytes: u16,
    rounding_bytes: u16,
    /// What those blocks are yet to be charged with.
    pinned_bytes: u32,
}

#[derive(Default)]
pub(super) struct Accounts {
    pub parts: Parts,
    /// The call for a purge, and what it leaves.
    pub purged: Option<(&'static str, u64)>,
    regions: FxHashMap<u64, Vec<Page>>,
}

impl Accounts {
    fn page(&mut self, number: u64) -> &mut Page {
        let region = self.regions.entry(number / REGION_PAGES as u64);
        &mut region.or_insert_with(|| vec![Page::default(); REGION_PAGES])
            [number as usize % REGION_PAGES]
    }

    fn add(&mut self, &Object { block, size, .. }: &Object) {
        for number in pages_of(block) {
            let (first, page) = (number * PAGE_BYTES, self.page(number));
            let from = |start: u64| {
                block.end().min(first + PAGE_BYTES).saturating_sub(start.max(first)) as u16
            };
            page.blocks += 1;
            page.taken_bytes += from(block.start);
            page.rounding_bytes += from(block.address + size);
        }
    }

    pub fn of(Patient { heap, followed }: &mut Patient) -> Result<Self> {
        let (mut accounts, mut purged) = (Self::default(), heap.purged()?);
        followed.live().for_each(|object| accounts.add(object));
        let (parts, unused) = (&mut accounts.parts, &mut vec![Page::default(); REGION_PAGES]);
        for (&region, was_used) in &followed.used_pages {
            let numbers = region * REGION_PAGES as u64..(region + 1) * REGION_PAGES as u64;
            let pages = accounts.regions.get_mut(&region).unwrap_or(unused);
            let stays = purged.as_mut().map(|copy| copy.residence.holds(numbers.clone()));
            let held = heap.holds(numbers.clone()).into_iter().zip(numbers).enumerate();
            for (index, (_, number)) in held.filter(|(_, (is_held, _))| *is_held) {
                let page = pages[index];
                // Any other page that has been written is the allocator's own.
                if page.blocks == 0 && !was_used[index] && !heap.is_blank(number) {
                    continue;
                }
                let reach = if was_used[index] && stays.as_ref().is_some_and(|it| it[index]) {
                    SLAB_PAGES
                } else {
                    0
                };
                let mut near =
                    (0..=reach).flat_map(|apart| [index.wrapping_sub(apart), index + apart]);
                let free_bytes = PAGE_BYTES.saturating_sub(page.taken_bytes.into());
                parts.rounding_bytes += u64::from(page.rounding_bytes);
                match near.find(|&near| pages.get(near).is_some_and(|it| it.blocks > 0)) {
                    Some(pinning) => {
                        pages[pinning].pinned_bytes += free_bytes as u32;
                        parts.pinned_bytes += free_bytes;
                    }
                    None => parts.kept_bytes += free_bytes,
                }
            }
        }
        parts.live_bytes = followed.live_bytes;
        let counted =
            parts.live_bytes + parts.rounding_bytes + parts.kept_bytes + parts.pinned_bytes;
        // The kernel's own count may lag, and a model's need not be in whole pages.
        parts.resident_bytes = heap.allocator().footprint().bytes.max(counted);
        parts.metadata_bytes = parts.resident_bytes - counted;
        let (least, most) = (parts.live_bytes + parts.rounding_bytes, parts.resident_bytes);
        accounts.purged = purged.map(|copy| (copy.call, copy.footprint_bytes.clamp(least, most)));
        Ok(accounts)
    }

    /// The blocks on a page share its free bytes equally.
    pub fn charge(mut self, followed: &Followed) -> Charges {
        let mut charges: FxHashMap<(StackId, u64), PinningSize> = FxHashMap::default();
        for &Object { block, size, stack } in followed.live() {
            let empty = PinningSize { size, live_blocks: 0, pinned_bytes: 0 };
            let charge = charges.entry((stack, size)).or_insert(empty);
            charge.live_blocks += 1;
            for number in pages_of(block) {
                let page = self.page(number);
                let share = page.pinned_bytes / u32::from(page.blocks);
                (page.pinned_bytes, page.blocks) = (page.pinned_bytes - share, page.blocks - 1);
                charge.pinned_bytes += u64::from(share);
            }
        }
        let new = |(stack, &made_blocks)| PinningStack {
            stack: StackId(stack),
            made_blocks,
            ..Default::default()
        };
        let mut stacks = Vec::from_iter((0..).zip(&followed.made_blocks).map(new));
        for (&(stack, size), charge) in &charges {
            let totals = &mut stacks[stack.0 as usize];
            totals.pinned_bytes += charge.pinned_bytes;
            totals.live_blocks += charge.live_blocks;
            totals.live_bytes += charge.live_blocks * size;
        }
        stacks.retain(|stack| stack.made_blocks > 0);
        stacks.sort_by_key(|stack| Reverse(stack.pinned_bytes));
        Charges {
            stacks,
            sizes: charges.into_iter().map(|((stack, _), size)| (stack, size)).collect(),
        }
    }
}

pub(super) struct Charges {
    /// Those that pin most come first.
    pub stacks: Vec<PinningStack>,
    sizes: Vec<(StackId, PinningSize)>,
}

fn top_sizes(mut all: Vec<PinningSize>) -> Vec<PinningSize> {
    all.sort_by_key(|it| it.size);
    let joined = all.chunk_by(|one, next| one.size == next.size).map(|same| PinningSize {
        size: same[0].size,
        live_blocks: same.iter().map(|it| it.live_blocks).sum(),
        pinned_bytes: same.iter().map(|it| it.pinned_bytes).sum(),
    });
    let mut sizes = Vec::from_iter(joined.filter(|it| it.pinned_bytes > 0));
    sizes.sort_by_key(|it| Reverse(it.pinned_bytes));
    sizes.truncate(SIZES_SHOWN);
    sizes
}

impl Charges {
    pub fn sizes(&self) -> Vec<PinningSize> {
        top_sizes(self.sizes.iter().map(|&(_, size)| size).collect())
    }

    pub fn sites(&self, usage: &Usage) -> Vec<PinningSite> {
        let mut sites = vec![PinningSite::default(); usage.sites.len()];
        for totals in &self.stacks {
            let site = &mut sites[usage.site_of(totals.stack).unwrap_or(0)];
            if site.pinned_bytes == 0 && totals.pinned_bytes > 0 {
                site.stack = usage.shown_stack(totals.stack);
            }
            site.pinned_bytes += totals.pinned_bytes;
            site.live_bytes += totals.live_bytes;
            site.live_blocks += totals.live_blocks;
            site.made_blocks += totals.made_blocks;
        }
        for &(stack, size) in &self.sizes {
            sites[usage.site_of(stack).unwrap_or(0)].sizes.push(size);
        }
        sites.retain(|site| site.pinned_bytes > 0);
        sites.iter_mut().for_each(|site| site.sizes = top_sizes(std::mem::take(&mut site.sizes)));
        sites.sort_by_key(|site| Reverse(site.pinned_bytes));
        sites
    }
}
