//! Counts the use of every context: each usual class has a tree of its callers.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use anyhow::Result;
use heapsmith_sites::{Selector, Step, select_stacks};
use heapsmith_trace::{Event, StackId};
use rustc_hash::FxHashMap;

use super::Input;
use super::growth::Growth;
use crate::design::group::MAX_CALLS;
use crate::replay::callers::Callers;
use crate::replay::matching::request;
use crate::{Caller, Design, Identity};

/// The meanings of long-lived that are tried.
pub(super) const LIFETIMES: usize = 4;
/// The loosest of them but one.
pub(super) const USUAL_LIFETIME: usize = 2;

/// It outlasts most of what was left of the trace, or lasts for a certain part of the whole.
fn is_long_lived(birth: u64, lifetime: u64, all_calls: u64) -> [bool; LIFETIMES] {
    [all_calls.saturating_sub(birth) / 4 * 3, all_calls / 4, all_calls / 32, all_calls / 256]
        .map(|least| lifetime >= least)
}

/// Of what may be learnt from.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    pub allocations: f64,
    pub accesses: f64,
    pub mean_live_bytes: f64,
    /// Those made before the last quarter, whose lifetimes are learnt from.
    pub early: f64,
    /// Of those, by each meaning.
    pub long_lived: [f64; LIFETIMES],
    pub growth: Growth,
}

impl Use {
    /// Accesses for each byte.
    pub fn density(self) -> f64 {
        self.accesses / self.mean_live_bytes.max(1.0)
    }
}

impl AddAssign for Use {
    fn add_assign(&mut self, other: Self) {
        self.allocations += other.allocations;
        self.accesses += other.accesses;
        self.mean_live_bytes += other.mean_live_bytes;
        self.early += other.early;
        self.growth += other.growth;
        self.long_lived.iter_mut().zip(other.long_lived).for_each(|(own, other)| *own += other);
    }
}

pub(super) struct Node {
    pub class: u8,
    /// The node that it is a caller of, which comes before it, and the number of the call.
    pub inner: Option<(usize, usize)>,
    /// Of the requests whose stacks end here.
    pub own: Use,
    /// Of their allocations, how many each pool's component made.
    pub pooled: Vec<f64>,
}

pub(super) struct Census {
    /// Node N is the root for class N.
    pub nodes: Vec<Node>,
    pub calls: Vec<Caller>,
    pub modules: BTreeMap<String, String>,
    /// For each input, the node of each kind of request.
    pub leaves: Vec<FxHashMap<(u8, StackId), usize>>,
    call_numbers: FxHashMap<(String, Option<u32>), usize>,
    children: FxHashMap<(usize, usize), usize>,
}

#[derive(Clone, Copy)]
struct Object {
    node: usize,
    birth: u64,
    bytes: u64,
    history: History,
}

/// Of a block through all its reallocations.
#[derive(Clone, Copy)]
struct History {
    first_node: usize,
    largest_bytes: u64,
    moves: u32,
}

impl Census {
    pub fn take(
        design: &Design,
        inputs: &[Input],
        identity: Identity,
        pools: &[Selector],
    ) -> Result<Self> {
        let root = |class: usize| Node {
            class: class as u8,
            inner: None,
            own: Use::default(),
            pooled: Vec::new(),
        };
        let mut census = Self {
            nodes: (0..=design.classes.len()).map(root).collect(),
            calls: Vec::new(),
            modules: BTreeMap::new(),
            leaves: Vec::new(),
            call_numbers: FxHashMap::default(),
            children: FxHashMap::default(),
        };
        for input in inputs {
            let callers = Callers::read(input.trace, identity)?;
            let callers = match identity {
                Identity::Addresses => callers.with_unwind_rules(&mut census.modules),
                Identity::Marks => callers.without_the_always_inlined(),
            };
            let has_pools = !pools.is_empty() && !input.is_held_out;
            let pool_of = if has_pools { select_stacks(input.trace, pools)? } else { Vec::new() };
            census.count(design, input, &callers, &pool_of)?;
        }
        Ok(census)
    }

    /// Follows a stack as far as the allocator could.
    fn leaf(&mut self, class: u8, stack: StackId, callers: &Callers) -> usize {
        let mut node = usize::from(class);
        for call in callers.of(stack).take(MAX_CALLS) {
            if call.offset.is_some() && call.module.is_empty() {
                break;
            }
            let (name, position) = call.key();
            let number = *self.call_numbers.entry((name.into(), position)).or_insert_with(|| {
                self.calls.push(call.clone());
                self.calls.len() - 1
            });
            node = *self.children.entry((node, number)).or_insert_with(|| {
                self.nodes.push(Node {
                    class,
                    inner: Some((node, number)),
                    own: Use::default(),
                    pooled: Vec::new(),
                });
                self.nodes.len() - 1
            });
            if call.offset.is_some() && call.unwind.is_empty() {
                break;
            }
        }
        node
    }

    fn count(
        &mut self,
        design: &Design,
        input: &Input,
        callers: &Callers,
        pool_of: &[Option<usize>],
    ) -> Result<()> {
        let mut leaves = FxHashMap::default();
        let (all_calls, mut now) = (input.trace.summary().calls(), 0);
        let mut objects: Vec<Option<Object>> = Vec::new();
        input.sample.replay(input.trace, |step| match step {
            Step::Run(run, accesses) if !input.holds_out(run.window) => {
                for object in accesses
                    .iter()
                    .filter_map(|access| *objects.get(access.object()?.0 as usize)?)
                {
                    self.nodes[object.node].own.accesses += run.weight;
                }
            }
            Step::Call(event) => {
                let (object, bytes) = match event {
                    Event::Allocate { object, request, .. } => (object.0 as usize, request.size),
                    Event::Reallocate { object, size, .. } => (object.0 as usize, size),
                    Event::Free { object, .. } => (object.0 as usize, 0),
                    _ => return,
                };
                now += 1;
                objects.resize(objects.len().max(object + 1), None);
                let old = objects[object].take();
                old.into_iter().for_each(|old| self.bury(old, now, all_calls));
                let Some((class, stack)) = request(design, &event) else {
                    return old.into_iter().for_each(|old| self.close(old.history));
                };
                let node = *leaves
                    .entry((class, stack))
                    .or_insert_with(|| self.leaf(class, stack, callers));
                let new = History { first_node: node, largest_bytes: bytes, moves: 0 };
                let history = old.map_or(new, |Object { history, bytes: old_bytes, .. }| {
                    let stays =
                        bytes <= old_bytes || (class > 0 && design.class_of(old_bytes) == class);
                    History {
                        largest_bytes: history.largest_bytes.max(bytes),
                        moves: history.moves + u32::from(!stays),
                        ..history
                    }
                });
                objects[object] =
                    (!input.is_held_out).then_some(Object { node, birth: now, bytes, history });
                if let Some(&Some(pool)) = pool_of.get(stack.0 as usize) {
                    let pooled = &mut self.nodes[node].pooled;
                    pooled.resize(pooled.len().max(pool + 1), 0.0);
                    pooled[pool] += 1.0;
                }
            }
            _ => {}
        })?;
        for object in objects.into_iter().flatten() {
            self.bury(object, now, all_calls);
            self.close(object.history);
        }
        self.leaves.push(leaves);
        Ok(())
    }

    fn close(&mut self, History { first_node, largest_bytes, moves }: History) {
        self.nodes[first_node].own.growth += Growth::of_one(largest_bytes, moves);
    }

    fn bury(&mut self, Object { node, birth, bytes, .. }: Object, now: u64, all_calls: u64) {
        let (lifetime, is_early) = (now - birth, birth <= all_calls - all_calls / 4);
        self.nodes[node].own += Use {
            allocations: 1.0,
            mean_live_bytes: bytes as f64 * lifetime.max(1) as f64 / all_calls as f64,
            early: f64::from(is_early),
            long_lived: is_long_lived(birth, lifetime, all_calls)
                .map(|is_so| f64::from(is_early && is_so)),
            ..Use::default()
        };
    }
}
