//! Where mimalloc's segments come from: 256 MiB regions, which Unikraft's port cuts from a bump
//! allocator and never gets back.

use crate::Cause;
use crate::model::{HEAP_BASE, PAGE, STATIC_BASE};
use crate::probe::Probe;

pub(super) const SEGMENT: u64 = 4 << 20;
const REGION: u64 = 64 * SEGMENT;
const LARGEST_IN_REGION: u64 = REGION / 4;
/// The descriptors of the allocator and of the bump allocator.
pub(super) const DESCRIPTOR_BYTES: u64 = PAGE + 128;
const TABLE_ADDRESS: u64 = STATIC_BASE + (1 << 20);
const NO_REGION: Cause =
    Cause::OutOfMemory("it needs another 256 MiB region, or as much for one object");

struct Region {
    start: u64,
    /// A bit for each segment's worth.
    in_use: u64,
}

pub(super) struct Regions {
    regions: Vec<Region>,
    pub top: u64,
    limit: u64,
    /// The published port ignores alignment, so mimalloc asks twice and loses the first answer.
    asks_twice: bool,
}

fn bits_for(bytes: u64) -> u64 {
    (1 << bytes.div_ceil(SEGMENT)) - 1
}

impl Regions {
    pub fn new(heap_bytes: u64, asks_twice: bool) -> Self {
        Self {
            regions: Vec::new(),
            top: HEAP_BASE + DESCRIPTOR_BYTES,
            limit: HEAP_BASE + heap_bytes,
            asks_twice,
        }
    }

    pub fn bump(&mut self, bytes: u64, align: u64) -> Result<u64, Cause> {
        let start = self.top.next_multiple_of(align);
        self.top = Some(start + bytes).filter(|&end| end <= self.limit).ok_or(NO_REGION)?;
        Ok(start)
    }

    /// `latest` is the region that the thread last found room in.
    pub fn take(
        &mut self,
        bytes: u64,
        latest: &mut usize,
        probe: &mut impl Probe,
    ) -> Result<u64, Cause> {
        if bytes > LARGEST_IN_REGION {
            return self.take_from_system(bytes);
        }
        let (bits, count) = (bits_for(bytes), self.regions.len());
        for index in (*latest..count).chain(0..*latest) {
            probe.write(TABLE_ADDRESS + 64 * index as u64, 64);
            let region = &mut self.regions[index];
            if region.in_use == u64::MAX {
                continue;
            }
            if let Some(first) =
                (0..=bits.leading_zeros()).find(|first| region.in_use & bits << first == 0)
            {
                region.in_use |= bits << first;
                *latest = index;
                return Ok(region.start + u64::from(first) * SEGMENT);
            }
        }
        match self.take_from_system(REGION) {
            Ok(start) => {
                probe.write(TABLE_ADDRESS + 64 * count as u64, 64);
                self.regions.push(Region { start, in_use: bits });
                Ok(start)
            }
            Err(_) if self.asks_twice => self.take_from_system(bytes),
            Err(cause) => Err(cause),
        }
    }

    /// What is not from a region is lost.
    pub fn give(&mut self, start: u64, bytes: u64, probe: &mut impl Probe) {
        let index = self.regions.partition_point(|region| region.start + REGION <= start);
        if let Some(region) = self.regions.get_mut(index).filter(|region| region.start <= start) {
            probe.write(TABLE_ADDRESS + 64 * index as u64, 64);
            region.in_use &= !(bits_for(bytes) << ((start - region.start) / SEGMENT));
        }
    }

    fn take_from_system(&mut self, bytes: u64) -> Result<u64, Cause> {
        let bytes = huge_block_bytes(bytes);
        if !self.asks_twice {
            return self.bump(bytes, SEGMENT);
        }
        match self.bump(bytes, 8)? {
            start if start.is_multiple_of(SEGMENT) => Ok(start),
            _ => Ok(self.bump(bytes + SEGMENT, 8)?.next_multiple_of(SEGMENT)),
        }
    }
}

pub(super) fn huge_block_bytes(size: u64) -> u64 {
    let step =
        [(8 << 20, 256 << 10), (32 << 20, 1 << 20)].into_iter().find(|&(limit, _)| size < limit);
    size.next_multiple_of(step.map_or(SEGMENT, |(_, step)| step))
}
