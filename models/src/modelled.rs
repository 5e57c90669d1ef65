//! The adapter that makes an [`Allocator`] of a model.

use std::ops::Range;

use crate::model::{Model, Placed};
use crate::probe::{Observed, Probe, Unobserved};
use crate::table::slot_of;
use crate::{
    Allocator, Backing, Block, Call, CallKind, Cause, Footprint, MappingCall, Observer, Stop,
};

pub(crate) struct Modelled<M> {
    model: M,
    /// By object; a block of no bytes marks an id that is not in use.
    objects: Vec<Placed>,
    /// The lowest start and the highest end of any block.
    reach: (u64, u64),
    /// By mapping, if they are served.
    mappings: Option<Vec<Range<u64>>>,
}

impl<M: Model + 'static> Modelled<M> {
    pub fn boxed(mut model: M, with_mappings: bool) -> Box<dyn Allocator> {
        let mappings = model.mapper().filter(|_| with_mappings).map(|_| Vec::new());
        Box::new(Self { model, objects: Vec::new(), reach: (u64::MAX, 0), mappings })
    }

    fn serve_all(&mut self, calls: &[Call], probe: &mut impl Probe) -> Result<(), Stop> {
        for (index, call) in calls.iter().enumerate() {
            self.serve_one(call, probe).map_err(|cause| Stop { index, cause })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn serve_one(&mut self, call: &Call, probe: &mut impl Probe) -> Result<(), Cause> {
        let model = &mut self.model;
        probe.begin(call);
        let slot = slot_of(&mut self.objects, call.object);
        let size = call.size.max(1);
        match call.kind {
            CallKind::Malloc | CallKind::Calloc => {
                *slot = model.place(size, 1 << call.align_log2, probe)?;
                probe.served(call, None, Some(slot.block));
            }
            CallKind::Realloc => {
                let old = *slot;
                *slot = reallocate(model, old, size, probe)?;
                probe.served(call, Some(old.block), Some(slot.block));
            }
            CallKind::Free => {
                let old = *slot;
                model.free(old, probe);
                slot.block.bytes = 0;
                probe.served(call, Some(old.block), None);
            }
        }
        if M::FILLS_FROM_BELOW {
            self.reach = (self.reach.0.min(slot.block.start), self.reach.1.max(slot.block.end()));
        }
        Ok(())
    }
}

#[inline(never)]
fn reallocate(
    model: &mut impl Model,
    old: Placed,
    size: u64,
    probe: &mut impl Probe,
) -> Result<Placed, Cause> {
    if let Some(resized) = model.resize(old, size, probe) {
        return Ok(resized);
    }
    let moved = model.allocate(size, probe)?;
    model.free(old, probe);
    Ok(moved)
}

impl<M: Model + 'static> Allocator for Modelled<M> {
    fn serve(&mut self, calls: &[Call], observer: Option<&mut dyn Observer>) -> Result<(), Stop> {
        match observer {
            Some(observer) => self.serve_all(calls, &mut Observed::new(observer)),
            None => self.serve_all(calls, &mut Unobserved(0)),
        }
    }

    fn footprint(&self) -> Footprint {
        self.model.footprint()
    }

    fn reach_bytes(&self) -> Option<u64> {
        self.reach.1.checked_sub(self.reach.0)
    }

    fn live_blocks(&self) -> Box<dyn Iterator<Item = Block> + '_> {
        let mapped = (self.mappings.iter().flatten())
            .map(|pages| Block::new(pages.start, pages.start, pages.end - pages.start));
        let objects = self.objects.iter().map(|placed| placed.block);
        Box::new(objects.chain(mapped).filter(|block| block.bytes > 0))
    }

    fn holds_page(&mut self, address: u64) -> bool {
        self.model.holds_page(address)
    }

    fn serves_mappings(&self) -> bool {
        self.mappings.is_some()
    }

    fn serve_mapping(&mut self, call: MappingCall) -> Result<(), Cause> {
        let (Some(mappings), Some(mapper)) = (&mut self.mappings, self.model.mapper()) else {
            return Ok(());
        };
        match call {
            // `mremap` moves pages and copies nothing, so old and new are never held together.
            MappingCall::Resize { thread, mapping, bytes } => {
                let pages = slot_of(mappings, mapping);
                let kept = if bytes <= pages.end - pages.start { bytes } else { 0 };
                if pages.start + kept < pages.end {
                    mapper.unmap(thread, pages.start + kept..pages.end);
                    pages.end = pages.start + kept;
                }
                if kept < bytes {
                    *pages = mapper.map(thread, bytes)?;
                }
            }
            MappingCall::Split { mapping, at, tail } => {
                let pages = slot_of(mappings, mapping);
                let rest = pages.end.min(pages.start + at)..pages.end;
                pages.end = rest.start;
                *slot_of(mappings, tail) = rest;
            }
        }
        Ok(())
    }

    fn report_start_up(&self, observer: &mut dyn Observer) {
        self.model.start_up(&mut Observed::new(observer));
    }

    fn backing(&self) -> Backing {
        self.model.backing()
    }
}

/// A model whose heap cannot hold its own metadata.
pub(crate) struct Unstarted;

impl Model for Unstarted {
    const ALIGNMENT: u64 = u64::MAX;

    fn allocate(&mut self, _: u64, _: &mut impl Probe) -> Result<Placed, Cause> {
        Err(Cause::OutOfMemory("its heap is too small to start in"))
    }

    fn free(&mut self, _: Placed, _: &mut impl Probe) {}

    fn footprint(&self) -> Footprint {
        Footprint::default()
    }

    fn start_up(&self, _: &mut impl Probe) {}
}
