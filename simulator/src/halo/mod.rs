//! HALO's policy (Savage and Jones, CGO 2020), as a baseline for layouts. Its groups are told apart
//! by whole stacks and at no cost, which is the best that its selectors could do.

mod chunks;
mod groups;

use std::path::Path;

use anyhow::Result;
use heapsmith_models::{
    Allocator, Block, Call, CallKind, Cause, Footprint, Observer, Stop, slot_of,
};
use heapsmith_trace::Trace;

use self::chunks::Chunks;
use crate::native::{KNOWN_LIBRARIES, Launcher, Library, NativeAllocator};

const LARGEST_GROUPED: u64 = 4096;

/// For all that is in no group, as in the paper.
pub(crate) fn base() -> Library {
    Library::Known(
        KNOWN_LIBRARIES.iter().find(|known| known.name == "jemalloc").expect("it is listed"),
    )
}

pub(crate) fn allocators(
    launcher: &Launcher,
    training: Option<&Path>,
    trace: &Trace,
    count: usize,
) -> Result<Vec<Box<dyn Allocator>>> {
    let training = training.map(Trace::open).transpose()?;
    let groups = groups::by_stack(training.as_ref().unwrap_or(trace), trace)?;
    let build = |_| -> Result<Box<dyn Allocator>> {
        Ok(Box::new(Halo {
            base: NativeAllocator::new(launcher, &base(), trace.summary(), None)?,
            groups: groups.clone(),
            chunks: Chunks::default(),
            grouped: Vec::new(),
            peak_bytes: 0,
        }))
    };
    (0..count).map(build).collect()
}

struct Halo {
    base: NativeAllocator,
    /// By stack.
    groups: Vec<Option<u8>>,
    chunks: Chunks,
    /// By object.
    grouped: Vec<Option<Block>>,
    peak_bytes: u64,
}

/// An object's block before and after a call.
type Move = (Option<Block>, Option<Block>);

struct Moves(Vec<Move>);

impl Observer for Moves {
    fn metadata_read(&mut self, _: u64, _: u64) {}

    fn metadata_written(&mut self, _: u64, _: u64) {}

    fn served(&mut self, _: &Call, old: Option<Block>, new: Option<Block>) {
        self.0.push((old, new));
    }
}

impl Halo {
    /// Returns what the groups did, and what is left for the base to do.
    fn serve_grouped(&mut self, call: &Call) -> (Move, Option<Call>) {
        let object = call.object as usize;
        let old = slot_of(&mut self.grouped, call.object).take();
        let is_new = matches!(call.kind, CallKind::Malloc | CallKind::Calloc);
        if old.is_none() && !is_new {
            return ((None, None), Some(*call));
        }
        let may_group =
            call.kind != CallKind::Free && call.size <= LARGEST_GROUPED && call.align_log2 <= 12;
        let group = self.groups.get(call.site as usize).copied().flatten().filter(|_| may_group);
        let new = group.map(|group| self.chunks.allocate(group, call.size, 1 << call.align_log2));
        old.into_iter().for_each(|old| self.chunks.free(old));
        self.grouped[object] = new;
        let mut rest = *call;
        rest.kind = if is_new { call.kind } else { CallKind::Malloc };
        ((old, new), (new.is_none() && call.kind != CallKind::Free).then_some(rest))
    }
}

impl Allocator for Halo {
    fn serve(
        &mut self,
        calls: &[Call],
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        let served: Vec<(Move, Option<Call>)> =
            calls.iter().map(|call| self.serve_grouped(call)).collect();
        let rest: Vec<Call> = served.iter().filter_map(|(_, rest)| *rest).collect();
        let mut moves = Moves(Vec::new());
        let outcome = self.base.serve(&rest, Some(&mut moves));
        self.peak_bytes = self.peak_bytes.max(self.footprint().bytes);

        let mut moves = moves.0.into_iter();
        for (index, (call, ((old, new), rest))) in calls.iter().zip(served).enumerate() {
            let by_base = if rest.is_some() { moves.next() } else { Some((None, None)) };
            let Some((base_old, base_new)) = by_base else {
                return outcome.map_err(|stop| Stop { index, ..stop });
            };
            observer
                .iter_mut()
                .for_each(|observer| observer.served(call, old.or(base_old), new.or(base_new)));
        }
        Ok(())
    }

    fn end_thread(&mut self, thread: u32) -> Result<(), Cause> {
        self.base.end_thread(thread)
    }

    fn pass_time(&mut self, nanoseconds: u64) -> Result<(), Cause> {
        self.base.pass_time(nanoseconds)
    }

    fn footprint(&self) -> Footprint {
        let base = self.base.footprint();
        Footprint {
            bytes: base.bytes + self.chunks.touched_bytes,
            peak_bytes: self.peak_bytes.max(base.peak_bytes),
        }
    }

    fn live_blocks(&self) -> Box<dyn Iterator<Item = Block> + '_> {
        Box::new(self.grouped.iter().flatten().copied().chain(self.base.live_blocks()))
    }

    fn holds_page(&mut self, address: u64) -> bool {
        self.chunks.holds_page(address) || self.base.holds_page(address)
    }
}
