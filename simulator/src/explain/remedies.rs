//! What would make a heap smaller, by what replays of each change gave.

use heapsmith_sites::{Place, Usage};
use heapsmith_trace::StackId;
use serde::Serialize;

use super::results::{Dissection, Parts, PinningStack};
use crate::Basis;

/// A saving is worth a word only if it has this many bytes, and is this share of resident memory.
const LEAST_BYTES: u64 = 512 << 10;
const LEAST_SHARE: f64 = 0.15;
/// Of the greatest saving: what a change must give to help, and to be advised before a harder one.
const SHARE_THAT_HELPS: f64 = 0.5;
const SHARE_THAT_SUFFICES: f64 = 0.75;
/// A pool is for the stacks that pin this share of what their site does.
const POOLED_SHARE: f64 = 0.9;

/// The easiest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RemedyKind {
    /// Asking the allocator to return its free memory.
    Purge,
    /// Another allocator.
    Allocator,
    /// One that heapsmith generates.
    Generated,
    /// A heap of their own for the blocks from some stacks.
    Pool,
    /// Making each live block again, in a new heap.
    Move,
}

/// One change, with what it gave.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// What is changed.
    pub kind: RemedyKind,
    /// On which it was replayed.
    pub allocator: String,
    /// The call that returns free memory, if that is part of it.
    pub purge: Option<&'static str>,
    /// For a pool: its stacks, those that pin most first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Vec<Place>>,
    /// Whether real code ran.
    pub basis: Basis,
    /// At the same moment.
    pub resident_bytes: u64,
    /// Whether it saves at least half of what the best does, and that is worth a word.
    pub helps: bool,
}

impl Remedy {
    pub(super) fn new(kind: RemedyKind, on: &Dissection, resident_bytes: u64) -> Self {
        let (allocator, basis) = (on.allocator.clone(), on.basis);
        Self {
            kind,
            allocator,
            purge: None,
            stacks: Vec::new(),
            basis,
            resident_bytes,
            helps: false,
        }
    }

    /// Itself, and then the same after a purge, if that is possible.
    pub(super) fn and_purged(
        self,
        purged: Option<(&'static str, u64)>,
    ) -> impl Iterator<Item = Self> {
        let after =
            |(call, resident_bytes)| Self { purge: Some(call), resident_bytes, ..self.clone() };
        let after = purged.map(after);
        [self].into_iter().chain(after)
    }
}

/// All that was tried for one heap. It is empty if too little is wasted.
#[derive(Clone, Debug, Default)]
pub struct Remedies {
    /// The best of each kind, the easiest first. A purge is shown with it only if that adds much.
    pub tried: Vec<Remedy>,
    resident_bytes: u64,
}

fn is_notable(saving: u64, resident_bytes: u64) -> bool {
    saving >= LEAST_BYTES && saving as f64 >= LEAST_SHARE * resident_bytes as f64
}

impl Parts {
    /// Whether enough is not live for a remedy to be worth a word.
    pub fn is_wasteful(&self) -> bool {
        is_notable(self.resident_bytes - self.live_bytes, self.resident_bytes)
    }

    pub(super) fn is_pinned(&self) -> bool {
        is_notable(self.pinned_bytes, self.resident_bytes)
    }
}

impl Remedies {
    pub(super) fn new(resident_bytes: u64, mut tried: Vec<Remedy>) -> Self {
        tried.sort_by_key(|it| (it.kind, it.purge.is_some(), it.resident_bytes));
        tried.dedup_by_key(|it| (it.kind, it.purge.is_some()));
        tried.dedup_by(|purged, plain| {
            let saving = plain.resident_bytes.saturating_sub(purged.resident_bytes);
            purged.kind == plain.kind && !is_notable(saving, resident_bytes)
        });
        let mut remedies = Self { tried, resident_bytes };
        let helps =
            Vec::from_iter(remedies.tried.iter().map(|it| remedies.saves(it, SHARE_THAT_HELPS)));
        remedies.tried.iter_mut().zip(helps).for_each(|(remedy, helps)| remedy.helps = helps);
        remedies
    }

    /// Adds what an allocator that is generated for the trace would hold, which is simulated.
    pub fn add_generated(&mut self, on: &Dissection, resident_bytes: u64) {
        let remedy = Remedy::new(RemedyKind::Generated, on, resident_bytes);
        self.tried.push(Remedy {
            allocator: "generated".into(),
            basis: Basis::Simulated,
            ..remedy
        });
        *self = Self::new(self.resident_bytes, std::mem::take(&mut self.tried));
    }

    fn saves(&self, remedy: &Remedy, share_of_best: f64) -> bool {
        let saving = |it: &Remedy| self.resident_bytes.saturating_sub(it.resident_bytes);
        let best = self.tried.iter().map(saving).max().unwrap_or(0);
        is_notable(best, self.resident_bytes)
            && saving(remedy) as f64 >= share_of_best * best as f64
    }

    /// The easiest that does nearly as well as the best. None if nothing is worth doing.
    pub fn advice(&self) -> Option<&Remedy> {
        self.tried.iter().find(|remedy| self.saves(remedy, SHARE_THAT_SUFFICES))
    }
}

/// Sets of stacks that might gain from a heap of their own: those of the site that pins most, and all
/// whose blocks mostly survive.
pub(super) fn pools(stacks: &[PinningStack], usage: &Usage) -> Vec<Vec<StackId>> {
    let pinning = || stacks.iter().filter(|it| it.pinned_bytes > 0 && it.stack != StackId::NONE);
    let Some(first) = pinning().next() else { return Vec::new() };
    let of_site = || pinning().filter(|it| usage.site_of(it.stack) == usage.site_of(first.stack));
    let mut left = POOLED_SHARE * of_site().map(|it| it.pinned_bytes as f64).sum::<f64>();
    let foremost = of_site().take_while(|it| {
        let is_needed = left > 0.0;
        left -= it.pinned_bytes as f64;
        is_needed
    });
    let lasting = pinning().filter(|it| 2 * it.live_blocks >= it.made_blocks);
    let mut pools =
        vec![Vec::from_iter(foremost.map(|it| it.stack)), lasting.map(|it| it.stack).collect()];
    pools.dedup();
    pools.retain(|pool| !pool.is_empty());
    pools
}
