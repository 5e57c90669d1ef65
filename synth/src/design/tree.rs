//! A design's contexts as the allocator walks them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::group::{Caller, Context, MAX_CONTEXTS};
use crate::design::MAX_CLASSES;
use crate::{Design, SizeClass};

/// As `tracer/llvm/marks.cpp` shifts them.
pub(crate) const MARK_BITS: u32 = 10;
/// A mark of 0 is none.
const MAX_MARKS: usize = (1 << MARK_BITS) - 1;

pub(crate) struct Node<'a> {
    /// None at a root.
    pub call: Option<&'a Caller>,
    /// The next steps outwards, the most frequent first.
    pub callers: Vec<usize>,
    /// What a request that gets no further is given.
    pub class: u8,
    /// The group that says so, if any does.
    pub group: Option<usize>,
    allocations: u64,
}

pub(crate) struct Tree<'a> {
    /// Node N is the root for the usual class N. Each comes after the one that it is a caller of.
    pub nodes: Vec<Node<'a>>,
    /// The groups' own, and whether each is hot. They follow all other classes.
    pub classes: Vec<(SizeClass, bool)>,
    /// The distinct calls, numbered from 1, each with its function.
    pub marks: BTreeMap<(&'a str, Option<u32>), (usize, &'a str)>,
}

impl<'a> Tree<'a> {
    /// For a target with that many `page_classes`, where hot may mean a tier of memory.
    pub fn of(design: &'a Design, page_classes: usize, has_tiers: bool) -> Result<Self> {
        let root = |class: usize| Node {
            call: None,
            callers: Vec::new(),
            class: class as u8,
            group: None,
            allocations: 0,
        };
        let mut tree = Self {
            nodes: (0..=design.classes.len()).map(root).collect(),
            classes: Vec::new(),
            marks: BTreeMap::new(),
        };
        let own = design
            .groups
            .iter()
            .flat_map(|group| group.classes.iter().map(|&class| (class, group.hot)));
        tree.classes.extend(own);
        let has_hot_heap = has_tiers && design.groups.iter().any(|group| group.hot);
        // For a hot size that has no class of its own. It only chooses the heap.
        tree.classes.extend(has_hot_heap.then_some((SizeClass::default(), true)));
        let (mut first, most) =
            (design.classes.len() + page_classes + 1, MAX_CLASSES - page_classes);
        ensure!(
            design.classes.len() + tree.classes.len() <= most,
            "with those of its groups, a design for this target can have at most {most} classes"
        );
        ensure!(
            design.groups.iter().flat_map(|group| &group.contexts).count() <= MAX_CONTEXTS,
            "its groups can have at most {MAX_CONTEXTS} contexts"
        );
        let hot_heap = first + tree.classes.len() - 1;

        for (number, group) in design.groups.iter().enumerate() {
            for context in &group.contexts {
                let usual = design.classes.iter().position(|class| class.bytes == context.bytes);
                let own = usual.and_then(|usual| group.class_for(&design.classes[usual]));
                let root = usual.map_or(0, |index| index + 1);
                let otherwise = if has_hot_heap && group.hot { hot_heap } else { root };
                let index = tree.insert(root, context);
                let node = &mut tree.nodes[index];
                ensure!(
                    node.group.replace(number).is_none(),
                    "a context of the group {:?} is listed twice",
                    group.name
                );
                node.class = own.map_or(otherwise, |own| first + own) as u8;
            }
            first += group.classes.len();
        }
        ensure!(
            !design.modules.is_empty() || tree.marks.len() <= MAX_MARKS,
            "its contexts can have at most {MAX_MARKS} different calls"
        );
        tree.finish();
        Ok(tree)
    }

    fn caller_of(&self, node: usize, call: &Caller) -> Option<usize> {
        let is_it = |&index: &usize| self.nodes[index].call.map(Caller::key) == Some(call.key());
        self.nodes[node].callers.iter().copied().find(is_it)
    }

    fn insert(&mut self, root: usize, context: &'a Context) -> usize {
        (1..).zip(&context.calls).fold(root, |inner, (depth, call)| {
            let next_mark = self.marks.len() + 1;
            self.marks.entry(call.key()).or_insert((next_mark, &call.function));
            let index = self.caller_of(inner, call).unwrap_or_else(|| {
                let index = self.nodes.len();
                self.nodes[inner].callers.push(index);
                self.nodes.push(Node {
                    call: Some(call),
                    callers: Vec::new(),
                    class: 0,
                    group: None,
                    allocations: 0,
                });
                index
            });
            let node = &mut self.nodes[index];
            node.allocations = node.allocations.saturating_add(context.allocations);
            // The rule of a context's outermost call has not been checked.
            if depth < context.calls.len() {
                node.call = Some(call);
            }
            index
        })
    }

    /// Sorts the callers, and gives those in no group what the call before them gives.
    fn finish(&mut self) {
        for index in 0..self.nodes.len() {
            let Node { class, group, .. } = self.nodes[index];
            let mut callers = std::mem::take(&mut self.nodes[index].callers);
            callers.sort_by_key(|&caller| Reverse(self.nodes[caller].allocations));
            for &caller in &callers {
                let caller = &mut self.nodes[caller];
                if caller.group.is_none() {
                    (caller.class, caller.group) = (class, group);
                }
            }
            self.nodes[index].callers = callers;
        }
    }

    /// Where a request of a usual class ends up, given the calls on its stack, and how many keys
    /// are compared on the way. Only marked calls leave a mark, so the others are passed over.
    pub fn walk<'b>(
        &self,
        class: u8,
        calls: impl Iterator<Item = &'b Caller>,
    ) -> (&Node<'a>, usize) {
        let (mut node, mut compared) = (usize::from(class), 0);
        for call in
            calls.filter(|call| call.offset.is_some() || self.marks.contains_key(&call.key()))
        {
            let Some(caller) = self.caller_of(node, call) else { break };
            compared +=
                self.nodes[node].callers.iter().take_while(|&&other| other != caller).count() + 1;
            node = caller;
        }
        (&self.nodes[node], compared + self.nodes[node].callers.len())
    }
}
