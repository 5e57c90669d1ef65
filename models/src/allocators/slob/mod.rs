//! Linux 6.1's SLOB: three lists of pages, for small, medium and large objects. It takes the next
//! page that has room, and the first hole in it that fits.

mod page;
mod ring;

use self::page::{HEADER, Hole, Page, Request, Room};
use self::ring::Ring;
use crate::Cause;
use crate::model::{PAGE, Placed};
use crate::parts::arena::Arena;
use crate::parts::kmalloc::Caches;
use crate::parts::linux_pages::{CACHES_BASE, LinuxPages, struct_page};
use crate::parts::list::{List, Nodes};
use crate::probe::{Probe, Unobserved};

/// The holes that a longer search passes are estimated from those in its first pages.
const PAGES_COUNTED: u64 = 16;

pub(crate) struct Slob {
    /// A page's room in the ring may be overstated, until a search finds that out.
    lists: [(List, Ring); 3],
    pages: Arena<Page>,
}

impl Slob {
    pub fn new() -> Self {
        Self {
            lists: [0, 1, 2].map(|list| (List::at(CACHES_BASE + 16 * list), Ring::new())),
            pages: Arena::default(),
        }
    }

    fn search(
        &mut self,
        list: usize,
        request: Request,
        probe: &mut impl Probe,
    ) -> Option<(u32, (usize, u16))> {
        let ((list, ring), pages) = (&mut self.lists[list], &self.pages);
        let first = list.first(probe)?;
        let mut found = None;
        while found.is_none()
            && let Some(id) = ring.next_with(first, request.room())
        {
            found = pages[id].fit(request).map(|fit| (id, fit));
            if found.is_none() {
                ring.set_room(id, pages[id].room());
            }
        }
        probe.walk(|| {
            let passed =
                u64::from(found.map_or(list.len(), |(id, _)| ring.distance(first, id) + 1));
            let addresses = |most: u64| {
                let passed = list.iter(pages).take(most as usize).map(|id| &pages[id]);
                passed.flat_map(move |page| {
                    [struct_page(page.start)].into_iter().chain(page.holes_searched(request))
                })
            };
            let counted = passed.min(PAGES_COUNTED);
            (addresses(counted).count() as u64 * passed / counted, addresses(passed))
        });
        found
    }

    fn enlist(&mut self, id: u32, room: Room, probe: &mut impl Probe) {
        let (list, ring) = &mut self.lists[self.pages[id].list];
        ring.insert_before(list.first(&mut Unobserved(0)), id, room);
        list.push_front(&mut self.pages, id, probe);
    }

    fn unlist(&mut self, id: u32, probe: &mut impl Probe) {
        let (list, ring) = &mut self.lists[self.pages[id].list];
        ring.remove(id);
        list.remove(&mut self.pages, id, probe);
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
        let (request, with_header) = (Request::new(size as u16), size + u64::from(HEADER));
        let list = usize::from(with_header >= 256) + usize::from(with_header >= 1024);
        let (id, (index, start)) = match self.search(list, request, probe) {
            Some(found) => found,
            None => {
                let start = pages.take(PAGE, probe)?.start;
                let id = self.pages.add(struct_page(start) + 8, Page::new(start, list));
                self.enlist(id, Hole::WHOLE_PAGE.room(), probe);
                (id, self.pages[id].fit(request).expect("any request fits an empty page"))
            }
        };
        probe.write(self.pages.address(id), 32);
        let page = &mut self.pages[id];
        page.cut(index, Hole { start, end: start + request.bytes });
        let block = page.start + u64::from(start);
        probe.write(block, 4);
        match page.free_bytes {
            0 => self.unlist(id, probe),
            _ => self.lists[list].0.rotate_to(&mut self.pages, id, probe),
        }
        // The tag is the list that a full page would join, which goes by the size before rounding.
        Ok(Placed {
            tag: list as u32,
            ..Placed::new(block + u64::from(HEADER), block, request.bytes.into(), id)
        })
    }

    fn free(&mut self, pages: &mut LinuxPages, placed: Placed, probe: &mut impl Probe) {
        let id = placed.handle;
        probe.read(placed.block.start, 4);
        probe.write(self.pages.address(id), 32);
        let page = &mut self.pages[id];
        let (was_full, start) = (page.free_bytes == 0, (placed.block.start - page.start) as u16);
        let room =
            page.add_hole(Hole { start, end: start + placed.block.bytes as u16 }, probe).room();
        if was_full {
            page.list = placed.tag as usize;
            self.enlist(id, room, probe);
        } else {
            self.lists[page.list].1.widen(id, room);
        }
        if u64::from(self.pages[id].free_bytes) == PAGE {
            self.unlist(id, probe);
            let start = self.pages.remove(id).start;
            pages.give(start..start + PAGE, probe);
        }
    }
}
