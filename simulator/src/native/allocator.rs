//! A replayer behind the [`Allocator`] interface.

use std::ops::Range;

use anyhow::Result;
use heapsmith_models::{
    Allocator, Backing, Block, Call, CallKind, Cause, Footprint, Observer, Stop, slot_of,
};
use heapsmith_trace::Summary;
use procfs::process::{Process, VmFlags};

use super::own_accesses::{OwnAccesses, report_call};
use super::residence::{PURGES, Residence};
use super::{AccessTracer, BATCH, EncodedCall, Lanes, Launcher, Library, Mode, Replayer};
use crate::machine::PAGE_BYTES;

/// Whether the system gives transparent huge pages `always`, on `madvise` or `never`.
fn gives_huge_pages(when: &str) -> bool {
    let choices = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    choices.is_ok_and(|choices| choices.contains(&format!("[{when}]")))
}

/// How far a reading of `bytes` of resident memory can be from another run's. The kernel counts in
/// batches. If it gives huge pages unasked, their number depends on the heap's random address.
pub(crate) fn resident_noise(bytes: u64) -> u64 {
    bytes / 200 + if gives_huge_pages("always") { 2 << 20 } else { 128 << 10 }
}

/// An object's address, or 0 if it is not live, and its usable bytes.
type Entry = (u64, u64);

fn block_of((address, bytes): Entry) -> Option<Block> {
    (address != 0).then(|| Block::new(address, address, bytes))
}

pub(crate) struct NativeAllocator {
    replayer: Replayer,
    pub residence: Residence,
    /// Private memory of a replayer that has no allocator at work.
    baseline_bytes: u64,
    blocks: Vec<Entry>,
    traced: Option<Traced>,
    lanes: Lanes,
    /// Whether nothing has happened since time last passed.
    is_idle: bool,
    huge_pages: Vec<Range<u64>>,
    /// The resident bytes at which to look for those again.
    next_look_bytes: u64,
}

/// A copy of an allocator that has been asked to return its free memory.
pub(crate) struct Purged {
    /// What was called for that.
    pub call: &'static str,
    pub footprint_bytes: u64,
    pub residence: Residence,
}

/// A second replayer, whose addresses and accesses go to the observer. Its memory is no measure,
/// since it includes the tracer's.
struct Traced {
    replayer: Replayer,
    own: OwnAccesses,
    blocks: Vec<Entry>,
}

impl Traced {
    fn serve(
        &mut self,
        calls: &[Call],
        encoded: &[EncodedCall],
        observer: &mut dyn Observer,
    ) -> Result<(), Stop> {
        let reply = self.replayer.exchange(Mode::Mark, encoded);
        let too_many =
            || Stop { index: 0, cause: Cause::OverBudget("it made too many accesses to trace") };
        let mut words = self.own.take().ok_or_else(too_many)?;
        follow(&self.replayer, calls, &mut self.blocks, |call, old, new| {
            report_call(&mut words, self.replayer.header(), observer);
            observer.served(call, old, new);
        });
        reply
    }
}

/// Visits each call that the replayer has served, with its object's block before and after.
fn follow(
    replayer: &Replayer,
    calls: &[Call],
    blocks: &mut Vec<Entry>,
    mut visit: impl FnMut(&Call, Option<Block>, Option<Block>),
) {
    for (call, outcome) in calls.iter().zip(replayer.outcomes()) {
        let is_live = call.kind != CallKind::Free;
        let new = if is_live { (outcome.address, outcome.amount.max(call.size)) } else { (0, 0) };
        let old = std::mem::replace(slot_of(blocks, call.object), new);
        visit(call, block_of(old), block_of(new));
    }
}

/// The mappings for which a process has asked for huge pages.
fn huge_ranges(process_id: u32) -> Option<Vec<Range<u64>>> {
    let maps = Process::new(process_id as i32).ok()?.smaps().ok()?;
    let huge = maps.iter().filter(|map| map.extension.vm_flags.contains(VmFlags::HG));
    (!gives_huge_pages("never")).then(|| huge.map(|map| map.address.0..map.address.1).collect())
}

impl NativeAllocator {
    pub fn new(
        launcher: &Launcher,
        library: &Library,
        summary: &Summary,
        tracer: Option<&dyn AccessTracer>,
    ) -> Result<Self> {
        let traced = tracer.map(|tracer| launcher.launch_traced(library, tracer)).transpose()?;
        let mut bare = launcher.launch(&Library::Glibc)?;
        bare.exchange(Mode::Place, &[]).map_err(|stop| stop.cause)?;
        let mut replayer = launcher.launch(library)?;
        replayer.take_next_cpu();
        let residence = Residence::of(replayer.process_id())?;
        Ok(Self {
            replayer,
            residence,
            baseline_bytes: bare.header().resident_bytes,
            blocks: Vec::new(),
            traced: traced.map(|(replayer, own)| Traced { replayer, own, blocks: Vec::new() }),
            lanes: Lanes::new(summary),
            is_idle: false,
            huge_pages: Vec::new(),
            next_look_bytes: 0,
        })
    }

    pub fn expect_objects(&mut self, count: u64) {
        self.replayer.expect_objects(count);
        self.traced.iter_mut().for_each(|traced| traced.replayer.expect_objects(count));
    }

    /// For calls that are not the allocator's.
    fn tell(&mut self, calls: &[EncodedCall]) -> Result<(), Cause> {
        if let Some(traced) = &mut self.traced {
            traced.replayer.exchange(Mode::Mark, calls).map_err(|stop| stop.cause)?;
            traced.own.take();
        }
        self.replayer.exchange(Mode::Place, calls).map_err(|stop| stop.cause)
    }

    /// None if it has no call for that. The copy lasts until the replay goes on. This also brings its
    /// own footprint up to the latest time.
    pub fn purged(&mut self) -> Result<Option<Purged>> {
        self.tell(&[])?;
        self.replayer.exchange(Mode::Purge, &[]).map_err(|stop| stop.cause)?;
        let header = self.replayer.header();
        let Some(&call) = PURGES.get(header.purge as usize).filter(|_| header.purged_copy != 0)
        else {
            return Ok(None);
        };
        let residence = Residence::of(header.purged_copy as u32)?;
        let footprint_bytes = residence.private_bytes()?.saturating_sub(self.baseline_bytes);
        Ok(Some(Purged { call, footprint_bytes, residence }))
    }

    /// What lies before each block. Only glibc's is known.
    pub fn header_bytes(&self) -> u64 {
        if self.replayer.header().replaced_functions == 0 { 8 } else { 0 }
    }

    pub fn code_bytes(&self) -> Option<u64> {
        Some(self.replayer.header().code_bytes).filter(|&bytes| bytes > 0)
    }
}

impl Allocator for NativeAllocator {
    fn serve(
        &mut self,
        calls: &[Call],
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        for (number, batch) in calls.chunks(BATCH).enumerate() {
            self.is_idle = false;
            let encoded: Vec<_> = batch.iter().map(|call| self.lanes.encode(call)).collect();
            let mut reply = self.replayer.exchange(Mode::Place, &encoded);
            let resident_bytes = self.replayer.header().resident_bytes;
            // The kernel walks the whole page table to answer.
            if observer.is_some() && resident_bytes >= self.next_look_bytes {
                self.next_look_bytes = resident_bytes + resident_bytes / 8;
                let placing = self.traced.as_ref().map_or(&self.replayer, |it| &it.replayer);
                self.huge_pages = huge_ranges(placing.process_id()).unwrap_or_default();
            }
            let mut untraced = observer.as_mut().filter(|_| self.traced.is_none());
            follow(&self.replayer, batch, &mut self.blocks, |call, old, new| {
                untraced.iter_mut().for_each(|observer| observer.served(call, old, new));
            });
            if let (Some(traced), Some(observer)) = (&mut self.traced, &mut observer) {
                let served = self.replayer.outcomes().len();
                reply = traced.serve(&batch[..served], &encoded[..served], *observer).and(reply);
            }
            reply.map_err(|stop| Stop { index: number * BATCH + stop.index, ..stop })?;
        }
        Ok(())
    }

    fn end_thread(&mut self, thread: u32) -> Result<(), Cause> {
        self.lanes.end(thread).map_or(Ok(()), |end| self.tell(&[end]))
    }

    fn pass_time(&mut self, nanoseconds: u64) -> Result<(), Cause> {
        self.replayer.set_clock(nanoseconds);
        self.traced.iter_mut().for_each(|traced| traced.replayer.set_clock(nanoseconds));
        // While calls keep coming, the next of them can bring the time along.
        if std::mem::replace(&mut self.is_idle, true) { self.tell(&[]) } else { Ok(()) }
    }

    fn backing(&self) -> Backing {
        let mut backing = Backing::default();
        backing.huge_pages.clone_from(&self.huge_pages);
        backing
    }

    fn footprint(&self) -> Footprint {
        let header = self.replayer.header();
        Footprint {
            bytes: header.resident_bytes.saturating_sub(self.baseline_bytes),
            peak_bytes: header.peak_resident_bytes.saturating_sub(self.baseline_bytes),
        }
    }

    fn page_faults(&self) -> Option<u64> {
        Some(self.replayer.header().page_faults)
    }

    fn live_blocks(&self) -> Box<dyn Iterator<Item = Block> + '_> {
        Box::new(self.blocks.iter().filter_map(|&entry| block_of(entry)))
    }

    fn holds_page(&mut self, address: u64) -> bool {
        self.residence.holds(address / PAGE_BYTES..address / PAGE_BYTES + 1)[0]
    }
}
