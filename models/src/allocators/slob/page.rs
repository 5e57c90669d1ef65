//! One of SLOB's pages: its holes in address order, searched for the first that fits.

use crate::model::PAGE;
use crate::probe::Probe;

const UNIT: u16 = 2;
/// Holds the size, and is also the least alignment.
pub(super) const HEADER: u16 = 8;

/// Within a page.
#[derive(Clone, Copy)]
pub(super) struct Hole {
    pub start: u16,
    pub end: u16,
}

/// The largest requests that fit somewhere.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    /// With the header, at the least alignment.
    bytes: u16,
    /// An object whose size is a power of two, and so its alignment.
    power: u16,
}

impl Room {
    pub fn with(self, other: Self) -> Self {
        Self { bytes: self.bytes.max(other.bytes), power: self.power.max(other.power) }
    }

    pub fn holds(self, other: Self) -> bool {
        self.bytes >= other.bytes && self.power >= other.power
    }
}

impl Hole {
    pub const WHOLE_PAGE: Self = Self { start: 0, end: PAGE as u16 };

    pub fn room(self) -> Room {
        let bytes = self.end.saturating_sub(self.start.next_multiple_of(HEADER));
        let largest = bytes.checked_ilog2().unwrap_or(0);
        let mut powers = (HEADER.ilog2() + 1..=largest).rev().map(|log2| 1 << log2);
        Room {
            bytes,
            power: powers.find(|&size| Request::new(size).start_in(self).is_some()).unwrap_or(0),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub bytes: u16,
    align: u16,
}

impl Request {
    pub fn new(size: u16) -> Self {
        let align = if size.is_power_of_two() { size.max(HEADER) } else { HEADER };
        Self { bytes: (size + HEADER).next_multiple_of(UNIT), align }
    }

    pub fn room(self) -> Room {
        match self.align {
            HEADER => Room { bytes: self.bytes, power: 0 },
            power => Room { bytes: 0, power },
        }
    }

    fn start_in(self, hole: Hole) -> Option<u16> {
        let start = ((hole.start + HEADER + self.align - 1) & !(self.align - 1)) - HEADER;
        (start + self.bytes <= hole.end).then_some(start)
    }
}

pub(super) struct Page {
    pub start: u64,
    pub free_bytes: u16,
    pub list: usize,
    holes: Vec<Hole>,
}

impl Page {
    pub fn new(start: u64, list: usize) -> Self {
        Self { start, free_bytes: PAGE as u16, list, holes: vec![Hole::WHOLE_PAGE] }
    }

    pub fn room(&self) -> Room {
        self.holes.iter().map(|hole| hole.room()).fold(Room::default(), Room::with)
    }

    /// The index of the hole, and where the block would start.
    #[inline(always)]
    pub fn fit(&self, request: Request) -> Option<(usize, u16)> {
        self.holes
            .iter()
            .enumerate()
            .find_map(|(index, &hole)| Some((index, request.start_in(hole)?)))
    }

    /// The real code looks into each page whose holes add up to enough.
    pub fn holes_searched(&self, request: Request) -> impl Iterator<Item = u64> {
        let searched = match self.free_bytes < request.bytes {
            true => 0,
            false => self.fit(request).map_or(self.holes.len(), |(index, _)| index + 1),
        };
        self.addresses().take(searched)
    }

    pub fn cut(&mut self, index: usize, block: Hole) {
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
    }

    /// Returns it, joined with those that it touches.
    pub fn add_hole(&mut self, mut hole: Hole, probe: &mut impl Probe) -> Hole {
        self.free_bytes += hole.end - hole.start;
        let mut index = self.holes.partition_point(|other| other.start < hole.start);
        probe.walk(|| (index as u64, self.addresses()));
        probe.write(self.start + u64::from(hole.start), UNIT.into());
        if self.holes.get(index).is_some_and(|next| next.start == hole.end) {
            hole.end = self.holes.remove(index).end;
        }
        if index > 0 && self.holes[index - 1].end == hole.start {
            index -= 1;
            self.holes[index].end = hole.end;
        } else {
            self.holes.insert(index, hole);
        }
        self.holes[index]
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        self.holes.iter().map(|hole| (self.start + u64::from(hole.start)) & !7)
    }
}
