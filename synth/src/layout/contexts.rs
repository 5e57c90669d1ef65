//! Picks the contexts that matter from a census. A request belongs to the longest that it matches.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use heapsmith_sites::Selector;
use heapsmith_trace::{Event, StackId};
use rustc_hash::FxHashMap;

use super::census::{Census, USUAL_LIFETIME, Use};
use super::{Input, LayoutOptions};
use crate::design::group::MAX_CONTEXTS;
use crate::replay::calls::ContextOf;
use crate::replay::matching::request;
use crate::{Caller, Design, Identity};

/// Of the allocations, accesses, bytes or long-lived objects.
const LEAST_SHARE: f64 = 0.0005;

#[derive(Default)]
pub(super) struct Known {
    pub class: u8,
    pub calls: Vec<Caller>,
    /// The longest other context that it matches; 0 for none.
    pub within: u8,
    /// Without the longer contexts.
    pub own: Use,
    pub pool: Option<usize>,
}

pub(super) struct Contexts {
    /// By number. Number 0 stands for none, and each comes after those that it is within.
    pub all: Vec<Known>,
    pub modules: BTreeMap<String, String>,
    pub pool_coverage: Vec<f64>,
    pub knows_callers: bool,
    /// For each input.
    numbers: Vec<FxHashMap<(u8, StackId), u8>>,
}

/// A node with all its callers.
#[derive(Clone)]
struct Subtree {
    all: Use,
    pooled: Vec<f64>,
}

impl Subtree {
    /// The component that made all its allocations.
    fn pool(&self) -> Option<usize> {
        self.pooled.iter().position(|&count| count > 0.0 && count == self.all.allocations)
    }
}

fn subtrees(census: &Census, pools: usize) -> Vec<Subtree> {
    let mut subtrees =
        vec![Subtree { all: Use::default(), pooled: vec![0.0; pools] }; census.nodes.len()];
    for (index, node) in census.nodes.iter().enumerate().rev() {
        let add = |to: &mut Subtree, all: Use, pooled: &[f64]| {
            to.all += all;
            to.pooled.iter_mut().zip(pooled).for_each(|(to, count)| *to += count);
        };
        let (before, rest) = subtrees.split_at_mut(index);
        add(&mut rest[0], node.own, &node.pooled);
        node.inner
            .into_iter()
            .for_each(|(inner, _)| add(&mut before[inner], rest[0].all, &rest[0].pooled));
    }
    subtrees
}

/// By node. Pools come first. A longer context with the same requests as a shorter one is of no use.
fn pick(census: &Census, subtrees: &[Subtree], can_group_unclassed: bool) -> Vec<bool> {
    let mut whole = Use::default();
    census.nodes.iter().for_each(|node| whole += node.own);
    let measures =
        |it: Use| [it.allocations, it.accesses, it.mean_live_bytes, it.long_lived[USUAL_LIFETIME]];
    let share = |part: Use| {
        let shares = measures(part)
            .into_iter()
            .zip(measures(whole))
            .map(|(part, whole)| part / whole.max(1.0));
        shares.fold(0.0, f64::max)
    };
    let mut ranked: Vec<(usize, f64)> = Vec::new();
    for (index, (node, subtree)) in census.nodes.iter().zip(subtrees).enumerate() {
        let is_new = node.inner.is_none_or(|(inner, _)| {
            subtrees[inner].pool().is_none()
                && subtrees[inner].all.allocations > subtree.all.allocations
        });
        let rank = share(subtree.all) + f64::from(subtree.pool().is_some());
        ranked.extend(
            (is_new && rank >= LEAST_SHARE && (node.class > 0 || can_group_unclassed))
                .then_some((index, rank)),
        );
    }
    ranked.sort_by(|one, other| other.1.total_cmp(&one.1));
    let mut is_picked = vec![false; subtrees.len()];
    ranked.iter().take(MAX_CONTEXTS).for_each(|&(index, _)| is_picked[index] = true);
    is_picked
}

impl Contexts {
    pub fn choose(design: &Design, inputs: &[Input], options: &LayoutOptions) -> Result<Self> {
        let is_rebuilt = !options.target.is_hosted()
            || inputs.iter().any(|input| input.trace.origin().tracer == "llvm");
        let identity = options.identity.unwrap_or(if is_rebuilt {
            Identity::Marks
        } else {
            Identity::Addresses
        });
        let pools: Vec<Selector> =
            options.pools.iter().map(|pool| pool.parse()).collect::<Result<_>>()?;
        let census = Census::take(design, inputs, identity, &pools)?;
        let subtrees = subtrees(&census, pools.len());
        let is_picked = pick(&census, &subtrees, options.dram_bytes.is_some());

        let (mut all, mut number_of_node) = (vec![Known::default()], Vec::<u8>::new());
        for (index, node) in census.nodes.iter().enumerate() {
            let mut number = node.inner.map_or(0, |(inner, _)| number_of_node[inner]);
            if is_picked[index] {
                let steps =
                    std::iter::successors(node.inner, |&(inner, _)| census.nodes[inner].inner);
                let mut calls: Vec<Caller> =
                    steps.map(|(_, call)| census.calls[call].clone()).collect();
                calls.reverse();
                let pool = subtrees[index].pool();
                all.push(Known {
                    class: node.class,
                    calls,
                    within: number,
                    own: Use::default(),
                    pool,
                });
                number = (all.len() - 1) as u8;
            }
            all[usize::from(number)].own += node.own;
            number_of_node.push(number);
        }
        let coverage = |pool: usize| {
            let members = all.iter().filter(|context| context.pool == Some(pool));
            let made: f64 =
                subtrees[..=design.classes.len()].iter().map(|root| root.pooled[pool]).sum();
            members.fold(0.0, |sum, context| sum + context.own.allocations) / made.max(1.0)
        };
        let numbered = |leaves: &FxHashMap<(u8, StackId), usize>| {
            leaves.iter().map(|(&request, &node)| (request, number_of_node[node])).collect()
        };
        Ok(Self {
            pool_coverage: (0..pools.len()).map(coverage).collect(),
            knows_callers: !census.calls.is_empty(),
            numbers: census.leaves.iter().map(numbered).collect(),
            modules: census.modules,
            all,
        })
    }

    /// For the events of one input.
    pub fn numbering<'a>(&'a self, design: &'a Design, input: usize) -> ContextOf<'a> {
        Arc::new(move |event: &Event| {
            request(design, event)
                .and_then(|request| self.numbers[input].get(&request).copied())
                .unwrap_or(0)
        })
    }

    pub fn get(&self, number: u8) -> &Known {
        &self.all[usize::from(number)]
    }

    /// The numbers of those that are `wanted` and have requests of their own.
    pub fn matching(&self, wanted: impl Fn(&Known) -> bool) -> Vec<u8> {
        let numbers = (1..self.all.len()).map(|number| number as u8);
        numbers
            .filter(|&number| self.get(number).own.allocations > 0.0 && wanted(self.get(number)))
            .collect()
    }

    pub fn of_class(&self, class: u8) -> Vec<u8> {
        self.matching(|context| context.class == class)
    }

    pub fn use_of_class(&self, class: u8) -> Use {
        let mut sum = Use::default();
        self.of_class(class).into_iter().for_each(|member| sum += self.get(member).own);
        sum
    }

    /// Those with the most accesses for each byte first.
    fn by_density(&self) -> Vec<u8> {
        let density = |number: &u8| self.get(*number).own.density();
        let mut numbers = self.matching(|context| context.own.accesses > 0.0);
        numbers.sort_by(|one, other| density(other).total_cmp(&density(one)));
        numbers
    }

    /// The densest that have about that many live bytes, and at least one.
    pub fn densest(&self, mut bytes: f64) -> Vec<u8> {
        let has_room = |number: &u8| {
            let had_room = bytes > 0.0;
            bytes -= self.get(*number).own.mean_live_bytes;
            had_room
        };
        let mut numbers: Vec<u8> = self.by_density().into_iter().take_while(has_room).collect();
        numbers.sort_unstable();
        numbers
    }
}
