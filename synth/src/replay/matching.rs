//! Finds a design's contexts in a trace, as the allocator would find them in the running program.

use std::sync::Arc;

use anyhow::Result;
use heapsmith_trace::{Event, StackId, Trace};
use rustc_hash::FxHashMap;

use crate::design::LARGEST_SMALL;
use crate::replay::callers::{Callers, Identity};
use crate::replay::calls::Calls;
use crate::{Design, Target};

/// For [`calls`], whose contexts are numbered as their classes are.
pub(crate) const EACH_ITS_OWN_CLASS: [u8; 256] = {
    let (mut classes, mut class) = ([0; 256], 0);
    while class < classes.len() {
        classes[class] = class as u8;
        class += 1;
    }
    classes
};

/// The usual class and the stack of a request for which the allocator asks who is calling.
pub(crate) fn request(design: &Design, event: &Event) -> Option<(u8, StackId)> {
    match *event {
        Event::Allocate { request, stack, .. }
            if 1 << request.align_log2 <= u64::from(design.alignment) =>
        {
            Some((design.class_of(request.size), stack))
        }
        Event::Reallocate { size, stack, .. } if size > LARGEST_SMALL.into() => Some((0, stack)),
        Event::Reallocate { size, stack, .. } => Some((design.class_of(size), stack)),
        _ => None,
    }
}

/// The class and the group of each kind of request that a group takes.
type Found = FxHashMap<(u8, StackId), (u8, usize)>;

fn find(design: &Design, target: Target, trace: &Trace) -> Result<Found> {
    let identity = if design.modules.is_empty() { Identity::Marks } else { Identity::Addresses };
    let callers = Callers::read(trace, identity)?.named_as_in(design);
    if callers.has_other_build_than(design) {
        return Ok(Found::default());
    }
    let (tree, mut all) = (target.tree(design)?, FxHashMap::default());
    trace.events().read(usize::MAX, |event| {
        if let Some((class, stack)) = request(design, &event) {
            all.entry((class, stack)).or_insert_with(|| {
                let (node, _) = tree.walk(class, callers.of(stack));
                node.group.map(|group| (node.class, group))
            });
        }
    })?;
    Ok(all.into_iter().filter_map(|(request, found)| Some((request, found?))).collect())
}

/// Each call's context is the number of the class that it gets.
pub(crate) fn calls<'a>(design: &'a Design, target: Target, trace: &'a Trace) -> Result<Calls<'a>> {
    if design.groups.is_empty() {
        return Calls::of(trace);
    }
    let found = find(design, target, trace)?;
    let class_of = move |event: &Event| {
        request(design, event).and_then(|it| found.get(&it)).map_or(0, |it| it.0)
    };
    Calls::in_contexts(trace, Some(Arc::new(class_of)))
}

/// How many groups with classes none of the traces would use.
pub(crate) fn idle_groups(design: &Design, traces: &[Trace]) -> Result<usize> {
    let mut is_idle: Vec<bool> =
        design.groups.iter().map(|group| !group.classes.is_empty()).collect();
    for trace in traces.iter().filter(|_| !design.groups.is_empty()) {
        find(design, design.target, trace)?.values().for_each(|&(_, group)| is_idle[group] = false);
    }
    Ok(is_idle.into_iter().filter(|&is_idle| is_idle).count())
}
