//! Turns sets of contexts into a design's groups.

use super::contexts::Contexts;
use crate::design::MAX_CLASSES;
use crate::design::size_class::STEP;
use crate::design::spans::{MAX_SPAN_KIB, SpanChoices, blocks_in};
use crate::emit::rows::MAX_STREAMS;
use crate::{Context, Design, Group, Savings, SizeClass};

const LINE_BYTES: u32 = 64;
/// Blocks of a multiple of this start in only a few of a cache's sets.
const ALIASING_BYTES: u32 = 256;
const LARGEST_SHARED: u32 = 256;
const LEAN_RETAINED_KIB: u32 = 2 << 10;
/// Every target has room for this many, with the page classes and the hot heap's.
const MOST_CLASSES: usize = MAX_CLASSES - 9;

/// What blocks a group has for its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// Their usual sizes.
    Own,
    /// One size for all small ones, so that objects that are made in turn lie side by side.
    Shared,
    /// Their usual sizes, mixed in the order of their birth. It takes the place of `Shared` on Linux.
    Ordered,
    /// Sizes that keep a block in as few cache lines as can be, and spread the blocks over all sets.
    Padded,
    /// One size, to which they will grow.
    Roomy(u32),
}

pub(super) fn padded(bytes: u32) -> u32 {
    let whole = if bytes < LINE_BYTES {
        bytes.next_power_of_two()
    } else {
        bytes.next_multiple_of(LINE_BYTES)
    };
    whole + if whole.is_multiple_of(ALIASING_BYTES) { LINE_BYTES } else { 0 }
}

/// A group in the making.
#[derive(Clone, Debug)]
pub(super) struct Grouping {
    pub name: String,
    /// Numbers of contexts, ascending.
    pub members: Vec<u8>,
    pub shape: Shape,
    pub hot: bool,
    /// The whole design gives free memory back at once, since the group lets spans empty.
    pub returns_memory: bool,
    pub saves: Savings,
}

impl Grouping {
    pub fn new(name: impl Into<String>, mut members: Vec<u8>, shape: Shape) -> Self {
        members.sort_unstable();
        Self {
            name: name.into(),
            members,
            shape,
            hot: false,
            returns_memory: false,
            saves: Savings::default(),
        }
    }

    /// What the others leave of it, if anything.
    pub fn without(mut self, others: &[Self]) -> Option<Self> {
        self.members.retain(|member| others.iter().all(|other| !other.members.contains(member)));
        (!self.members.is_empty()).then_some(self)
    }

    fn classes(&self, plain: &Design, contexts: &Contexts) -> Vec<SizeClass> {
        let members = self.members.iter().map(|&member| contexts.get(member));
        let mut usual: Vec<(SizeClass, f64)> = (members.filter(|member| member.class > 0))
            .map(|member| {
                (plain.classes[usize::from(member.class) - 1], member.own.mean_live_bytes)
            })
            .collect();
        usual.sort_by_key(|(class, _)| class.bytes);
        let shared =
            usual.iter().map(|(class, _)| class.bytes).rfind(|&bytes| bytes <= LARGEST_SHARED);

        let mut merged: Vec<(SizeClass, f64)> = Vec::new();
        for (class, live_bytes) in usual {
            let (objects, mut own) = (live_bytes / f64::from(class.bytes), class);
            own.bytes = match self.shape {
                Shape::Shared if class.bytes <= LARGEST_SHARED => {
                    shared.unwrap_or(0).next_multiple_of(STEP)
                }
                Shape::Padded if blocks_in(MAX_SPAN_KIB, padded(class.bytes)) > 0 => {
                    padded(class.bytes)
                }
                Shape::Roomy(room) => room.max(class.bytes).next_multiple_of(STEP),
                _ => class.bytes,
            };
            own.birth_order = self.shape == Shape::Ordered && own.can_mix();
            match merged.last_mut().filter(|(last, _)| last.bytes >= own.from) {
                Some((last, count)) => {
                    last.bytes = last.bytes.max(own.bytes);
                    last.bytes = if last.bytes - last.from < 8 {
                        last.bytes
                    } else {
                        last.bytes.next_multiple_of(STEP)
                    };
                    last.cached_blocks = last.cached_blocks.max(own.cached_blocks);
                    *count += objects;
                }
                None => merged.push((own, objects)),
            }
        }
        merged.into_iter().map(|(class, objects)| with_spans(class, 2.0 * objects)).collect()
    }
}

/// Spans of about the usual size, that suit the new blocks.
fn with_spans(class: SizeClass, objects: f64) -> SizeClass {
    let spans = SpanChoices::new(class.bytes);
    let span_kib = spans.at_least(class.span_kib);
    let (first_span_kib, _) = spans.best(objects.min(f64::from(span_kib * 1024 / class.bytes)));
    SizeClass { first_span_kib, span_kib, ..class }
}

/// A context is listed only if a shorter one does not already give it its group.
pub(super) fn design(plain: &Design, contexts: &Contexts, groupings: &[Grouping]) -> Design {
    let (mut design, mut room) = (plain.clone(), MOST_CLASSES.saturating_sub(plain.classes.len()));
    let mut streams = 0;
    for grouping in groupings {
        if grouping.returns_memory {
            design.retained_kib = design.retained_kib.min(LEAN_RETAINED_KIB);
            design.retention_learns = false;
        }
        let mut classes = grouping.classes(plain, contexts);
        classes.truncate(room);
        room -= classes.len();
        if classes.iter().any(|class| class.birth_order) {
            // The design's own classes may want a stream too.
            streams += 1;
            let has_room = streams < MAX_STREAMS && room > 0;
            classes.iter_mut().for_each(|class| class.birth_order &= has_room);
            room -= usize::from(has_room);
        }
        let Grouping { name, hot, saves, .. } = grouping.clone();
        design.groups.push(Group { name, hot, saves, classes, contexts: Vec::new() });
    }
    design.groups.push(Group {
        name: "exceptions, which keep their usual classes".into(),
        ..Group::default()
    });

    let mut group_of = vec![groupings.len()];
    for (number, known) in (1..=u8::MAX).zip(&contexts.all[1..]) {
        let inherited = group_of[usize::from(known.within)];
        let own = groupings.iter().position(|grouping| grouping.members.contains(&number));
        let group =
            own.unwrap_or(if known.own.allocations > 0.0 { groupings.len() } else { inherited });
        group_of.push(group);
        if group != inherited {
            let bytes = known
                .class
                .checked_sub(1)
                .map_or(0, |class| plain.classes[usize::from(class)].bytes);
            let mut calls = known.calls.clone();
            calls.last_mut().into_iter().for_each(|outermost| outermost.unwind.clear());
            design.groups[group].contexts.push(Context {
                bytes,
                allocations: known.own.allocations as u64,
                calls,
            });
        }
    }
    design.groups.retain(|group| !group.contexts.is_empty());
    design
        .groups
        .iter_mut()
        .for_each(|group| group.contexts.sort_by_key(|it| std::cmp::Reverse(it.allocations)));
    let calls = || {
        design.groups.iter().flat_map(|group| &group.contexts).flat_map(|context| &context.calls)
    };
    let mut modules = contexts.modules.clone();
    modules.retain(|name, _| calls().any(|call| call.module == *name));
    Design { modules, ..design }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_fits_lines_and_avoids_sizes_that_alias() {
        assert_eq!([16, 24, 48, 64, 80, 208, 4096].map(padded), [16, 32, 64, 64, 128, 320, 4160]);
    }
}
