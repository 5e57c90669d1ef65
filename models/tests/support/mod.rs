//! An observer that checks every call.

use std::collections::BTreeMap;

use heapsmith_models::{Allocator, Block, Call, ModelSpec, Observer};

pub fn build(spec: &str) -> Box<dyn Allocator> {
    spec.parse::<ModelSpec>().unwrap().build()
}

/// Fails on overlap or misalignment, and on metadata inside a live object.
#[derive(Default)]
pub struct Shadow {
    /// By start: the block, and the bytes that were asked for.
    live: BTreeMap<u64, (Block, u64)>,
    written_in_call: Vec<(u64, u64)>,
    pub touches: u64,
    pub placed: Vec<Block>,
}

impl Observer for Shadow {
    fn metadata_read(&mut self, _: u64, bytes: u64) {
        assert!(bytes > 0);
        self.touches += 1;
    }

    fn metadata_written(&mut self, address: u64, bytes: u64) {
        assert!(bytes > 0);
        self.touches += 1;
        self.written_in_call.push((address, address + bytes));
    }

    fn metadata_walked(&mut self, steps: u64, addresses: &mut dyn Iterator<Item = u64>) {
        assert!(addresses.next().is_some());
        self.touches += steps;
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        if let Some(old) = old {
            assert_eq!(self.live.remove(&old.start).map(|(block, _)| block), Some(old));
        }
        for (start, end) in self.written_in_call.drain(..) {
            let nearest = self.live.range(..end).next_back().map(|(_, &object)| object);
            let is_clear =
                |(block, size): (Block, u64)| end <= block.address || block.address + size <= start;
            assert!(nearest.is_none_or(is_clear), "{call:?} wrote {start:#x} in {nearest:x?}");
        }
        let Some(new) = new else { return };
        assert!(
            new.start <= new.address && new.address + call.size <= new.end(),
            "{call:?} got {new:?}"
        );
        assert_eq!(new.address % (1 << call.align_log2.max(3)), 0, "{call:?}");
        let below = self.live.range(..new.end()).next_back();
        assert!(below.is_none_or(|(_, (block, _))| block.end() <= new.start), "{call:?} overlaps");
        self.live.insert(new.start, (new, call.size));
        self.placed.push(new);
    }
}
