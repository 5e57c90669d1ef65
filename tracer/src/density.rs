//! How much of its large blocks a process has written, from looks at its page tables while it runs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use procfs::ProcResult;
use procfs::process::{MemoryPageFlags, PageInfo, Process};

/// Smaller blocks share their pages with others.
pub(crate) const LEAST_LARGE_BYTES: u64 = 32 << 10;
/// A huge page, which is what one written page can make resident.
const WINDOW_BYTES: u64 = 2 << 20;
const WINDOWS_PER_BLOCK: u64 = 8;
/// The ring fills during a look, so it must be short.
const BLOCKS_PER_LOOK: usize = 64;
const LEAST_REST: Duration = Duration::from_millis(4);
/// A rest is at least this many times as long as the look before it.
const REST_FACTOR: u32 = 50;

#[derive(Default)]
struct Pages {
    written: u64,
    all: u64,
}

#[derive(Default)]
pub(crate) struct Density {
    /// By the power of two at or below a block's size.
    sums: BTreeMap<u64, Pages>,
    next_look: Option<Instant>,
    blocks_seen: usize,
}

/// A page that was only read is the kernel's page of zeroes, which is shared.
fn is_written(page: &PageInfo) -> bool {
    match page {
        PageInfo::MemoryPage(flags) => flags.contains(MemoryPageFlags::MMAP_EXCLUSIVE),
        PageInfo::SwapPage(_) => true,
    }
}

impl Density {
    /// Looks at some of the live `blocks`, by address and size, if it is time to. Returns whether it did.
    pub fn look<'a>(
        &mut self,
        process: u32,
        blocks: impl ExactSizeIterator<Item = (&'a u64, &'a u64)> + Clone,
    ) -> bool {
        let (start, count) = (Instant::now(), blocks.len());
        if count == 0 || self.next_look.is_some_and(|time| start < time) {
            return false;
        }
        let some = blocks.cycle().skip(self.blocks_seen % count).take(count.min(BLOCKS_PER_LOOK));
        self.blocks_seen += BLOCKS_PER_LOOK;
        // A process that has ended, or has changed its user, shows nothing.
        let has_looked = self.add(process, some).is_ok();
        self.next_look = Some(Instant::now() + LEAST_REST.max(REST_FACTOR * start.elapsed()));
        has_looked
    }

    fn add<'a>(
        &mut self,
        process: u32,
        blocks: impl Iterator<Item = (&'a u64, &'a u64)>,
    ) -> ProcResult<()> {
        let mut map = Process::new(process as i32)?.pagemap()?;
        let page_of = |address: u64| (address / procfs::page_size()) as usize;
        for (&address, &size) in blocks {
            let windows = (size / WINDOW_BYTES).max(1);
            for window in (0..windows).step_by(windows.div_ceil(WINDOWS_PER_BLOCK) as usize) {
                let start = address + window * WINDOW_BYTES;
                // The first page may hold the allocator's own header.
                let range = page_of(start) + 1..page_of(start + size.min(WINDOW_BYTES));
                let pages = map.get_range_info(range)?;
                let written = pages.iter().filter(|page| is_written(page)).count() as u64;
                if written > 0 || size < WINDOW_BYTES {
                    let sum = self.sums.entry(1 << size.ilog2()).or_default();
                    (sum.written, sum.all) = (sum.written + written, sum.all + pages.len() as u64);
                }
            }
        }
        Ok(())
    }

    /// For [`heapsmith_trace::Summary::written_percent`].
    pub fn written_percent(&self) -> BTreeMap<u64, u8> {
        let percent = |(&size, sum): (&u64, &Pages)| {
            Some((size, (100 * sum.written).checked_div(sum.all)? as u8))
        };
        self.sums.iter().filter_map(percent).collect()
    }
}
