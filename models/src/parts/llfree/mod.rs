//! LLFree, a frame allocator in which each core reserves a tree of 16 MiB to allocate from.
//!
//! It has orders 0 to 10. OSv's mappings ask only for 0 and 9, so only those are modelled.

mod lower;

use std::ops::{Range, RangeInclusive};

use self::lower::Lower;
use super::paging::Frames;
use crate::Footprint;
use crate::model::{HEAP_BASE, PAGE};
use crate::probe::Probe;

const CHILD: u64 = 512;
const TREE: u64 = 8 * CHILD;
/// OSv sets it up before it knows how many it has.
const CORES: u64 = 64;
/// Trees are for small frames, movable ones (which OSv has none of) or huge ones.
const KINDS: usize = 3;
const SMALL: usize = 0;
const HUGE: usize = 2;
const TREES_PER_LINE: u64 = 32;

#[derive(Clone, Copy)]
struct Tree {
    /// Apart from those counted by its reservation.
    free: u16,
    is_reserved: bool,
    kind: u8,
}

#[derive(Clone, Copy)]
struct Reservation {
    free: u64,
    latest_frame: u64,
}

#[derive(Clone, Copy)]
struct Request {
    core: usize,
    kind: usize,
    count: u64,
}

pub(crate) struct LlFree {
    lower: Lower,
    trees: Vec<Tree>,
    /// Those of the machine. LLFree has as many as its trees allow, whatever this is.
    processors: usize,
    /// By core and kind.
    reservations: Vec<[Option<Reservation>; KINDS]>,
    /// At the end of the heap: reservations, trees, and then the lower level's.
    metadata: Range<u64>,
    pub taken: Footprint,
}

impl LlFree {
    pub fn new(heap_bytes: u64, processors: usize) -> Self {
        let most_frames = heap_bytes / PAGE;
        let upper_bytes = 64 * CORES + (2 * most_frames.div_ceil(TREE)).next_multiple_of(64);
        let bytes = upper_bytes + Lower::metadata_bytes(most_frames);
        let frames = most_frames - bytes.div_ceil(PAGE);
        let address = HEAP_BASE + frames * PAGE;
        let tree = |first: u64| Tree {
            free: TREE.min(frames - first) as u16,
            is_reserved: false,
            kind: 0,
        };
        Self {
            lower: Lower::new(frames, address + upper_bytes),
            trees: (0..frames).step_by(TREE as usize).map(tree).collect(),
            processors,
            reservations: vec![[None; KINDS]; CORES.min(frames.div_ceil(TREE)) as usize],
            metadata: address..address + bytes,
            taken: Footprint::default(),
        }
    }

    pub fn start_up(&self, probe: &mut impl Probe) {
        probe.write(self.metadata.start, self.metadata.end - self.metadata.start);
    }

    fn tree(&mut self, index: u64, probe: &mut impl Probe) -> &mut Tree {
        probe.write(self.metadata.start + 64 * CORES + 2 * index, 2);
        &mut self.trees[index as usize]
    }

    fn reservation(
        &mut self,
        request: Request,
        probe: &mut impl Probe,
    ) -> &mut Option<Reservation> {
        probe.write(self.metadata.start + 64 * request.core as u64, 8);
        &mut self.reservations[request.core][request.kind]
    }

    /// Trees on either side of `start` in turn, ever further out.
    fn search(&self, start: u64, steps: Range<u64>) -> impl Iterator<Item = u64> + use<> {
        let trees = self.trees.len() as u64;
        steps.map(move |step| match step % 2 {
            0 => (start + step / 2) % trees,
            _ => (start + trees).wrapping_sub(step.div_ceil(2)) % trees,
        })
    }

    fn take_from_reservation(&mut self, request: Request, probe: &mut impl Probe) -> Option<u64> {
        let mut own = (*self.reservation(request, probe))?;
        let index = own.latest_frame / TREE;
        if own.free < request.count {
            let tree = self.tree(index, probe);
            if own.free + u64::from(tree.free) < request.count {
                return None;
            }
            own.free += u64::from(std::mem::take(&mut tree.free));
        }
        own.free -= request.count;
        let frame = self.lower.take(own.latest_frame, request.count, probe);
        match frame {
            Some(frame) => own.latest_frame = frame,
            None => self.tree(index, probe).free += request.count as u16,
        }
        self.reservations[request.core][request.kind] = Some(own);
        frame
    }

    fn release(&mut self, reservation: Reservation, kind: usize, probe: &mut impl Probe) {
        let tree = self.tree(reservation.latest_frame / TREE, probe);
        *tree = Tree {
            free: tree.free + reservation.free as u16,
            is_reserved: false,
            kind: kind as u8,
        };
    }

    fn install(&mut self, request: Request, free: u64, frame: u64, probe: &mut impl Probe) {
        let new = Reservation { free: free - request.count, latest_frame: frame };
        if let Some(old) = self.reservation(request, probe).replace(new) {
            self.release(old, request.kind, probe);
        }
    }

    /// Prefers trees that are partly used and near the last one.
    fn reserve(
        &mut self,
        request: Request,
        latest_tree: Option<u64>,
        probe: &mut impl Probe,
    ) -> Option<u64> {
        let trees = self.trees.len() as u64;
        let share = trees / self.reservations.len() as u64;
        let start =
            latest_tree.unwrap_or(share * request.core as u64) / TREES_PER_LINE * TREES_PER_LINE;
        let near = (share / 4).clamp(TREES_PER_LINE / 4, TREES_PER_LINE * 2);
        let passes: [(RangeInclusive<u64>, Range<u64>); 4] = [
            (TREE / 16..=TREE / 2, 1..near),
            (TREE / 64..=TREE - TREE / 16, 1..2 * near),
            (0..=TREE - 1, 1..near),
            (0..=TREE, 0..trees),
        ];
        passes.into_iter().find_map(|(wanted, steps)| {
            self.search(start, steps).find_map(|index| {
                let tree = self.tree(index, probe);
                let free = u64::from(tree.free);
                let is_of_kind = usize::from(tree.kind) == request.kind || free == TREE;
                if tree.is_reserved
                    || !is_of_kind
                    || !wanted.contains(&free)
                    || free < request.count
                {
                    return None;
                }
                tree.kind = request.kind as u8;
                let frame = self.lower.take(index * TREE, request.count, probe)?;
                self.trees[index as usize] =
                    Tree { free: 0, is_reserved: true, kind: request.kind as u8 };
                self.install(request, free, frame, probe);
                Some(frame)
            })
        })
    }

    fn steal(&mut self, request: Request, probe: &mut impl Probe) -> Option<u64> {
        let cores = self.reservations.len();
        (0..cores * KINDS).find_map(|step| {
            let (core, kind) =
                ((request.core + step / KINDS) % cores, (request.kind + step) % KINDS);
            let victim = Request { core, kind, ..request };
            if kind <= request.kind {
                return self.take_from_reservation(victim, probe);
            }
            let stolen =
                self.reservation(victim, probe).take_if(|held| held.free >= request.count)?;
            let frame = self.lower.take(stolen.latest_frame, request.count, probe);
            match frame {
                Some(frame) => self.install(request, stolen.free, frame, probe),
                None => self.release(stolen, kind, probe),
            }
            frame
        })
    }

    fn take_unreserved(
        &mut self,
        request: Request,
        start: u64,
        probe: &mut impl Probe,
    ) -> Option<u64> {
        self.search(start, 0..self.trees.len() as u64).find_map(|index| {
            let tree = *self.tree(index, probe);
            let free = tree.free.checked_sub(request.count as u16).filter(|_| !tree.is_reserved)?;
            let frame = self.lower.take(index * TREE, request.count, probe)?;
            self.trees[index as usize] =
                Tree { free, kind: tree.kind.min(request.kind as u8), ..tree };
            Some(frame)
        })
    }
}

impl Frames for LlFree {
    fn take(&mut self, bytes: u64, probe: &mut impl Probe) -> Option<u64> {
        let (count, cores) = (bytes / PAGE, self.reservations.len());
        let kind = if count == CHILD && self.trees.len() >= KINDS * cores { HUGE } else { SMALL };
        let request = Request { core: probe.core(self.processors) % cores, kind, count };
        let latest_tree = self.reservations[request.core][kind].map(|own| own.latest_frame / TREE);
        let reserved = (self.trees.len() > KINDS * cores).then(|| {
            (self.take_from_reservation(request, probe))
                .or_else(|| self.reserve(request, latest_tree, probe))
                .or_else(|| self.steal(request, probe))
        });
        let frame = reserved
            .flatten()
            .or_else(|| self.take_unreserved(request, latest_tree.unwrap_or(0), probe))?;
        self.taken.grow(bytes);
        Some(HEAP_BASE + frame * PAGE)
    }

    fn give(&mut self, address: u64, bytes: u64, probe: &mut impl Probe) {
        let frame = (address - HEAP_BASE) / PAGE;
        self.lower.give(frame, bytes / PAGE, probe);
        self.tree(frame / TREE, probe).free += (bytes / PAGE) as u16;
        self.taken.bytes -= bytes;
    }
}
