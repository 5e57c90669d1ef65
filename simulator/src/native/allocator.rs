//! A replayer behind the [`Allocator`] interface.

use anyhow::Result;
use heapsmith_models::{Allocator, Block, Call, CallKind, Footprint, Observer, Stop};
use procfs::process::{MemoryPageFlags, PageInfo, PageMap, Process};

use super::{BATCH, Launcher, Library, Mode, Replayer};

pub(crate) struct NativeAllocator {
    replayer: Replayer,
    page_map: PageMap,
    /// Private memory of a replayer that has no allocator at work.
    baseline_bytes: u64,
    blocks: Vec<Option<Block>>,
}

impl NativeAllocator {
    pub fn new(launcher: &Launcher, library: &Library, threaded: bool) -> Result<Self> {
        let mut bare = launcher.launch(&Library::Glibc, threaded)?;
        bare.exchange(Mode::Place, &[]).map_err(|stop| stop.cause)?;
        let replayer = launcher.launch(library, threaded)?;
        let page_map = Process::new(replayer.process_id() as i32)?.pagemap()?;
        Ok(Self {
            replayer,
            page_map,
            baseline_bytes: bare.header().resident_bytes,
            blocks: Vec::new(),
        })
    }
}

impl Allocator for NativeAllocator {
    fn serve(
        &mut self,
        calls: &[Call],
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        for (number, batch) in calls.chunks(BATCH).enumerate() {
            let reply = self.replayer.exchange(Mode::Place, batch);
            self.blocks.resize(self.replayer.header().object_limit as usize, None);
            for (call, outcome) in batch.iter().zip(self.replayer.outcomes()) {
                let bytes = outcome.amount.max(call.size);
                let new = (call.kind != CallKind::Free)
                    .then(|| Block::new(outcome.address, outcome.address, bytes));
                let old = std::mem::replace(&mut self.blocks[call.object as usize], new);
                if let Some(observer) = &mut observer {
                    observer.served(call, old, new);
                }
            }
            reply.map_err(|stop| Stop { index: number * BATCH + stop.index, ..stop })?;
        }
        Ok(())
    }

    fn footprint(&self) -> Footprint {
        let header = self.replayer.header();
        Footprint {
            bytes: header.resident_bytes.saturating_sub(self.baseline_bytes),
            peak_bytes: header.peak_resident_bytes.saturating_sub(self.baseline_bytes),
        }
    }

    fn live_blocks(&self) -> Vec<Block> {
        self.blocks.iter().flatten().copied().collect()
    }

    fn holds_page(&mut self, address: u64) -> bool {
        match self.page_map.get_info((address / procfs::page_size()) as usize) {
            Ok(PageInfo::MemoryPage(flags)) => {
                flags.contains(MemoryPageFlags::PRESENT) && !flags.contains(MemoryPageFlags::FILE)
            }
            _ => false,
        }
    }
}
