//! A core's L1 cache and first TLB together, with the filter that takes repeats of a line.
//!
//! A hint leads from a line's low bits to its slot, which leads to its page's slot. Hints are
//! dropped when their page leaves the TLB, so one comparison shows a hit in both.

use heapsmith_trace::Access;

use super::cache::Found;
use super::first_level::{FirstLevel, Slots};
use super::{HUGE_PAGE, LINE_BITS, PAGE_BITS};
use crate::machine::{LINE_BYTES, Specification};

const HINTS: usize = 1 << 13;
const LINES_PER_PAGE: usize = 1 << (PAGE_BITS - LINE_BITS);

pub(super) struct Front {
    pub l1: FirstLevel,
    dtlb: FirstLevel,
    hints: Box<[u16; HINTS]>,
    /// The TLB's slot for the latest page.
    page_slot: u16,
}

#[inline(always)]
fn use_if_hinted(
    lines: &mut Slots,
    pages: &mut Slots,
    hints: &[u16; HINTS],
    line: u64,
    is_write: bool,
    now: u64,
) -> bool {
    let slot = &mut lines[usize::from(hints[line as usize % HINTS])];
    let is_hit = slot.holds(line);
    if is_hit {
        pages[usize::from(slot.partner)].used[0] = now;
        slot.used[usize::from(is_write)] = now;
    }
    is_hit
}

impl Front {
    pub fn new(machine: &Specification) -> Self {
        Self {
            l1: FirstLevel::new(machine.l1d.geometry(), None),
            dtlb: FirstLevel::new(machine.dtlb.geometry(), machine.dtlb.huge),
            hints: Box::new([0; HINTS]),
            page_slot: 0,
        }
    }

    /// The hot loop. Makes the accesses at the start that hit at once, and returns how many. Among
    /// threads, a write needs more care.
    #[inline(never)]
    pub fn take_hits<const IS_THREADED: bool>(
        &mut self,
        accesses: &[Access],
        bases: &[u64],
        clock: &mut u64,
    ) -> usize {
        let (lines, pages, hints) = (&mut *self.l1.slots, &mut *self.dtlb.slots, &*self.hints);
        let (mut now, mut rest) = (*clock, accesses);
        while let Some((access, later)) = rest.split_first() {
            let Some(base) = bases.get(access.owner()) else { break };
            let (address, is_write) = (base + access.offset(), access.is_write());
            let line = address >> LINE_BITS;
            if IS_THREADED && is_write {
                break;
            }
            now += 1;
            // If the second line misses, using the first again will change nothing.
            if !use_if_hinted(lines, pages, hints, line, is_write, now) {
                break;
            }
            if address % LINE_BYTES + access.size() > LINE_BYTES {
                now += 1;
                if !use_if_hinted(lines, pages, hints, line + 1, is_write, now) {
                    break;
                }
            }
            rest = later;
        }
        *clock = now;
        accesses.len() - rest.len()
    }

    /// Returns whether the TLB had it.
    #[inline(always)]
    pub fn use_page(&mut self, page: u64, now: u64) -> bool {
        let latest = &mut self.dtlb.slots[usize::from(self.page_slot)];
        if latest.holds(page) {
            latest.used[0] = now;
            return true;
        }
        let brought = self.dtlb.bring_in(page, page & HUGE_PAGE != 0, false, now);
        match brought.evicted {
            Some(page) if page & HUGE_PAGE != 0 => self.hints.fill(0),
            Some(page) => self.hints.as_chunks_mut::<LINES_PER_PAGE>().0
                [page as usize % (HINTS / LINES_PER_PAGE)]
                .fill(0),
            None => {}
        }
        self.page_slot = brought.slot;
        brought.found == Found::Hit
    }

    /// Follows [`use_page`](Self::use_page) for the line's page.
    #[inline(always)]
    pub fn use_line(&mut self, line: u64, is_write: bool, now: u64) -> Found {
        let brought = self.l1.bring_in(line, false, is_write, now);
        self.l1.slots[usize::from(brought.slot)].partner = self.page_slot;
        self.hints[line as usize % HINTS] = brought.slot;
        brought.found
    }

    #[inline(always)]
    pub fn hits_at_once(&mut self, line: u64, is_write: bool, now: u64) -> bool {
        use_if_hinted(&mut self.l1.slots, &mut self.dtlb.slots, &self.hints, line, is_write, now)
    }
}
