//! Several allocators in one replay, each serving the calls from some sites.

use std::ops::Range;
use std::sync::Arc;

use crate::table::slot_of;
use crate::{
    Allocator, Backing, Block, Call, CallKind, Cause, Footprint, HEAP_BASE, MappingCall, Observer,
    Stop,
};

/// The most allocators in an assembly.
pub const MOST_COMPONENTS: usize = 16;
/// The largest heap that each can have.
pub const MOST_COMPONENT_HEAP_BYTES: u64 = 1 << 40;
/// From one's addresses to the next's: room for its heap, its mappings and its static data.
const STRIDE: u64 = 4 * MOST_COMPONENT_HEAP_BYTES;

/// By [`Call::site`], the index of the allocator that serves it. The first serves all others.
pub type Routes = Arc<[u8]>;

/// Makes one allocator of several models, each with a heap of its own. An object stays with the one
/// that allocated it, and the program's own mappings go to the first.
///
/// # Panics
/// If there are no `models`, or more than [`MOST_COMPONENTS`], or a route leads past the last.
pub fn assemble(models: Vec<Box<dyn Allocator>>, routes: Routes) -> Box<dyn Allocator> {
    assert!((1..=MOST_COMPONENTS).contains(&models.len()));
    assert!(routes.iter().all(|&route| usize::from(route) < models.len()));
    let footprint = Footprint::of(models.iter().map(|model| model.footprint().bytes).sum());
    Box::new(Combined { models, routes, owners: Vec::new(), footprint })
}

struct Combined {
    models: Vec<Box<dyn Allocator>>,
    routes: Routes,
    /// By object.
    owners: Vec<u8>,
    footprint: Footprint,
}

fn shift_of(index: usize) -> u64 {
    index as u64 * STRIDE
}

fn moved(block: Block, shift: u64) -> Block {
    Block::new(block.address + shift, block.start + shift, block.bytes)
}

/// Hears a model as if its heap were further up.
struct Shifted<'a>(&'a mut dyn Observer, u64);

impl Observer for Shifted<'_> {
    fn metadata_read(&mut self, address: u64, bytes: u64) {
        self.0.metadata_read(address + self.1, bytes);
    }

    fn metadata_written(&mut self, address: u64, bytes: u64) {
        self.0.metadata_written(address + self.1, bytes);
    }

    fn metadata_walked(&mut self, steps: u64, addresses: &mut dyn Iterator<Item = u64>) {
        self.0.metadata_walked(steps, &mut addresses.map(|address| address + self.1));
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        let [old, new] = [old, new].map(|block| block.map(|block| moved(block, self.1)));
        self.0.served(call, old, new);
    }
}

impl Combined {
    /// Keeps the footprint up to date over one call to a model.
    fn with<T>(&mut self, index: usize, call: impl FnOnce(&mut dyn Allocator) -> T) -> T {
        let before = self.models[index].footprint();
        let outcome = call(&mut *self.models[index]);
        let (after, others) = (self.models[index].footprint(), self.footprint.bytes - before.bytes);
        // A realloc that moves has its peak inside the call.
        let most =
            if after.peak_bytes > before.peak_bytes { after.peak_bytes } else { after.bytes };
        self.footprint = Footprint {
            bytes: others + after.bytes,
            peak_bytes: self.footprint.peak_bytes.max(others + most),
        };
        outcome
    }
}

impl Allocator for Combined {
    fn serve(
        &mut self,
        calls: &[Call],
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<(), Stop> {
        for (index, call) in calls.iter().enumerate() {
            let owner = slot_of(&mut self.owners, call.object);
            if matches!(call.kind, CallKind::Malloc | CallKind::Calloc) {
                *owner = self.routes.get(call.site as usize).copied().unwrap_or(0);
            }
            let owner = usize::from(*owner);
            let mut shifted = observer.as_mut().map(|observer| Shifted(*observer, shift_of(owner)));
            let shifted = shifted.as_mut().map(|shifted| shifted as &mut dyn Observer);
            self.with(owner, |model| model.serve(&[*call], shifted))
                .map_err(|stop| Stop { index, ..stop })?;
        }
        Ok(())
    }

    fn footprint(&self) -> Footprint {
        self.footprint
    }

    fn live_blocks(&self) -> Box<dyn Iterator<Item = Block> + '_> {
        let by_model = self.models.iter().map(|model| model.live_blocks()).enumerate();
        Box::new(
            by_model
                .flat_map(|(index, blocks)| blocks.map(move |block| moved(block, shift_of(index)))),
        )
    }

    fn holds_page(&mut self, address: u64) -> bool {
        let index = (address.saturating_sub(HEAP_BASE) / STRIDE) as usize;
        self.models.get_mut(index).is_some_and(|model| model.holds_page(address - shift_of(index)))
    }

    fn serves_mappings(&self) -> bool {
        self.models[0].serves_mappings()
    }

    fn serve_mapping(&mut self, call: MappingCall) -> Result<(), Cause> {
        self.with(0, |model| model.serve_mapping(call))
    }

    fn report_start_up(&self, observer: &mut dyn Observer) {
        for (index, model) in self.models.iter().enumerate() {
            model.report_start_up(&mut Shifted(observer, shift_of(index)));
        }
    }

    fn backing(&self) -> Backing {
        let mut all = Backing::default();
        for (index, Backing { huge_pages, tiers }) in
            self.models.iter().map(|model| model.backing()).enumerate()
        {
            let moved =
                |range: Range<u64>| range.start + shift_of(index)..range.end + shift_of(index);
            all.huge_pages.extend(huge_pages.into_iter().map(moved));
            all.tiers.extend(tiers.into_iter().map(|(range, tier)| (moved(range), tier)));
        }
        all
    }

    fn footprints(&self) -> Vec<Footprint> {
        self.models.iter().map(|model| model.footprint()).collect()
    }
}
