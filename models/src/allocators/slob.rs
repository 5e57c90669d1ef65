//! Linux 6.1's SLOB: three lists of pages, for small, medium and large objects. It takes the next
//! page that has room, and the first hole in it that fits.

use crate::Cause;
use crate::model::{PAGE, Placed};
use crate::parts::arena::Arena;
use crate::parts::kmalloc::Caches;
use crate::parts::linux_pages::{CACHES_BASE, LinuxPages, struct_page};
use crate::parts::list::{List, Nodes};
use crate::probe::Probe;

const UNIT: u16 = 2;
/// Holds the size, and is also the least alignment.
const HEADER: u16 = 8;

const FREE_STEPS: i64 = 100_000_000;
const OVER_BUDGET: Cause = Cause::OverBudget(
    "its walks over pages passed 100 million steps plus N for each allocation; raise N in slob:steps=N",
);

/// Within a page.
#[derive(Clone, Copy)]
struct Hole {
    start: u16,
    end: u16,
}

#[derive(Clone, Copy)]
struct Request {
    bytes: u16,
    align: u16,
}

impl Request {
    fn start_in(self, hole: Hole) -> Option<u16> {
        let start = ((hole.start + HEADER + self.align - 1) & !(self.align - 1)) - HEADER;
        (start + self.bytes <= hole.end).then_some(start)
    }
}

struct Page {
    start: u64,
    /// In address order.
    holes: Vec<Hole>,
    free_bytes: u16,
    /// No hole is larger. It spares the model most of the real code's walks inside pages.
    largest: u16,
    list: usize,
}

impl Page {
    /// The index of the hole, and where the block would start.
    #[inline(always)]
    fn fit(&self, request: Request) -> Option<(usize, u16)> {
        if self.largest < request.bytes {
            return None;
        }
        self.holes
            .iter()
            .enumerate()
            .find_map(|(index, &hole)| Some((index, request.start_in(hole)?)))
    }

    /// The real code looks into each page whose holes add up to enough.
    fn holes_searched(&self, request: Request) -> &[Hole] {
        let all = if self.free_bytes < request.bytes { 0 } else { self.holes.len() };
        &self.holes[..self.fit(request).map_or(all, |(index, _)| index + 1)]
    }

    fn addresses(&self, holes: &[Hole]) -> impl Iterator<Item = u64> {
        holes.iter().map(|hole| self.start + u64::from(hole.start))
    }

    fn cut(&mut self, index: usize, block: Hole) {
        let hole = self.holes[index];
        match (hole.start < block.start, block.end < hole.end) {
            (false, false) => drop(self.holes.remove(index)),
            (false, true) => self.holes[index].start = block.end,
            (true, has_rest) => {
                self.holes[index].end = block.start;
                if has_rest {
                    self.holes.insert(index + 1, Hole { start: block.end, end: hole.end });
                }
            }
        }
        self.free_bytes -= block.end - block.start;
        if hole.end - hole.start == self.largest {
            self.largest = self.holes.iter().map(|hole| hole.end - hole.start).max().unwrap_or(0);
        }
    }

    fn add_hole(&mut self, mut hole: Hole, probe: &mut impl Probe) {
        self.free_bytes += hole.end - hole.start;
        let mut index = self.holes.partition_point(|other| other.start < hole.start);
        probe.walk(|| (index as u64, self.addresses(&self.holes)));
        probe.write(self.start + u64::from(hole.start), 4);
        if self.holes.get(index).is_some_and(|next| next.start == hole.end) {
            hole.end = self.holes.remove(index).end;
        }
        if index > 0 && self.holes[index - 1].end == hole.start {
            index -= 1;
            self.holes[index].end = hole.end;
        } else {
            self.holes.insert(index, hole);
        }
        self.largest = self.largest.max(hole.end - self.holes[index].start);
    }
}

pub(crate) struct Slob {
    lists: [List; 3],
    pages: Arena<Page>,
    /// Of walks over pages, which cannot be counted without making them.
    steps_left: i64,
    steps_per_allocation: i64,
}

fn list_for(bytes: u16) -> usize {
    usize::from(bytes >= 256) + usize::from(bytes >= 1024)
}

impl Slob {
    pub fn new(steps_per_allocation: u32) -> Self {
        Self {
            lists: [0, 1, 2].map(|list| List::at(CACHES_BASE + 16 * list)),
            pages: Arena::default(),
            steps_left: FREE_STEPS,
            steps_per_allocation: steps_per_allocation.into(),
        }
    }

    fn search(
        &mut self,
        list: usize,
        request: Request,
        probe: &mut impl Probe,
    ) -> Option<(u32, usize, u16)> {
        let (list, pages, mut steps) = (&self.lists[list], &self.pages, 0);
        let found = list.iter(pages).find_map(|id| {
            steps += 1;
            pages[id].fit(request).map(|(index, start)| (id, index, start))
        });
        self.steps_left = self.steps_left.saturating_add(self.steps_per_allocation - steps as i64);
        probe.walk(|| {
            let passed = || {
                list.iter(pages)
                    .take(steps)
                    .map(|id| (&pages[id], pages[id].holes_searched(request)))
            };
            let addresses = passed().flat_map(|(page, holes)| {
                std::iter::once(struct_page(page.start)).chain(page.addresses(holes))
            });
            (passed().map(|(_, holes)| 1 + holes.len() as u64).sum(), addresses)
        });
        found
    }

    fn add_page(&mut self, start: u64, list: usize, probe: &mut impl Probe) -> u32 {
        let holes = vec![Hole { start: 0, end: PAGE as u16 }];
        let page = Page { start, holes, free_bytes: PAGE as u16, largest: PAGE as u16, list };
        let id = self.pages.add(struct_page(start) + 8, page);
        self.lists[list].push_front(&mut self.pages, id, probe);
        id
    }
}

impl Caches for Slob {
    const LARGEST: u64 = PAGE - HEADER as u64 - 1;

    fn allocate(
        &mut self,
        pages: &mut LinuxPages,
        size: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        let size = size as u16;
        let align = if size.is_power_of_two() { size.max(HEADER) } else { HEADER };
        let request = Request { bytes: (size + HEADER).next_multiple_of(UNIT), align };
        let list = list_for(size + HEADER);
        let (id, index, start) = match self.search(list, request, probe) {
            Some(found) => found,
            None => (self.add_page(pages.take(PAGE, probe)?.start, list, probe), 0, align - HEADER),
        };
        probe.write(self.pages.address(id), 32);
        let page = &mut self.pages[id];
        page.cut(index, Hole { start, end: start + request.bytes });
        let block = page.start + u64::from(start);
        probe.write(block, 4);
        probe.write(block + u64::from(request.bytes).min(PAGE - 4 - u64::from(start)), 4);
        match page.free_bytes {
            0 => self.lists[list].remove(&mut self.pages, id, probe),
            _ => self.lists[list].rotate_to(&mut self.pages, id, probe),
        }
        // The tag is the list that a full page would join, which goes by the size before rounding.
        let placed = Placed::new(block + u64::from(HEADER), block, request.bytes.into(), id);
        Ok(Placed { tag: list as u32, ..placed })
    }

    fn free(&mut self, pages: &mut LinuxPages, placed: Placed, probe: &mut impl Probe) {
        let (id, bytes) = (placed.handle, placed.block.bytes as u16);
        probe.read(placed.block.start, 4);
        probe.write(self.pages.address(id), 32);
        let page = &mut self.pages[id];
        let (was_full, start) = (page.free_bytes == 0, (placed.block.start - page.start) as u16);
        page.add_hole(Hole { start, end: start + bytes }, probe);
        let is_empty = u64::from(page.free_bytes) == PAGE;
        if was_full {
            page.list = placed.tag as usize;
            self.lists[placed.tag as usize].push_front(&mut self.pages, id, probe);
        }
        if is_empty {
            self.lists[self.pages[id].list].remove(&mut self.pages, id, probe);
            let start = self.pages.remove(id).start;
            pages.give(start..start + PAGE, probe);
        }
    }

    fn check_budget(&self) -> Result<(), Cause> {
        if self.steps_left < 0 { Err(OVER_BUDGET) } else { Ok(()) }
    }
}
