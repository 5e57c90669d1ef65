//! Which pages a replayer has in memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use procfs::process::{MemoryPageFlags, PageInfo, PageMap, Process};

use crate::machine::PAGE_BYTES;

/// By `enum purge` of `c/purge.h`.
pub(super) const PURGES: [&str; 4] = [
    "malloc_trim(0)",
    "mi_collect(true)",
    "MallocExtension_ReleaseFreeMemory()",
    "mallctl(\"arena.4096.purge\")",
];

pub(crate) struct Residence {
    process: Process,
    page_map: PageMap,
    memory: Option<File>,
}

impl Residence {
    pub fn of(process_id: u32) -> Result<Self> {
        let process = Process::new(process_id as i32)?;
        Ok(Self { page_map: process.pagemap()?, memory: process.mem().ok(), process })
    }

    /// Those of no file.
    pub fn private_bytes(&self) -> Result<u64> {
        let pages = self.process.statm()?;
        Ok((pages.resident - pages.shared) * procfs::page_size())
    }

    /// For each of the 4 KiB pages that have these numbers, whether it is private and resident.
    pub fn holds(&mut self, pages: Range<u64>) -> Vec<bool> {
        let real = |page: u64| (page * PAGE_BYTES / procfs::page_size()) as usize;
        let (first, last) = (real(pages.start), real(pages.end - 1));
        let found = self.page_map.get_range_info(first..last + 1).unwrap_or_default();
        let is_held = |page| match found.get(real(page) - first) {
            Some(PageInfo::MemoryPage(flags)) => {
                flags.contains(MemoryPageFlags::PRESENT) && !flags.contains(MemoryPageFlags::FILE)
            }
            _ => false,
        };
        pages.map(is_held).collect()
    }

    /// Whether the page with this number has only zeros.
    pub fn is_blank(&self, page: u64) -> bool {
        let mut bytes = [1; PAGE_BYTES as usize];
        let read = self.memory.as_ref().map(|it| it.read_exact_at(&mut bytes, page * PAGE_BYTES));
        read.is_some_and(|it| it.is_ok()) && bytes == [0; _]
    }
}
