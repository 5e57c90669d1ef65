//! The rows of the C table of classes: the design's own, those for pages, the groups', the twins
//! and the streams.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::design::size_class::{LARGEST_MIXED, STEP};
use crate::design::{LARGEST_SMALL, MAX_CLASSES};
use crate::{Design, SizeClass, Target};

/// Each costs every thread a cursor.
pub(crate) const MAX_STREAMS: usize = 8;
pub(crate) const MIXED_SPAN_KIB: u32 = 16;
pub(crate) const MOST_MIXED_STEPS: usize = (LARGEST_MIXED / STEP) as usize;

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub class: SizeClass,
    pub is_hot: bool,
    /// From 1; 0 for none.
    pub stream: u8,
}

pub(crate) struct Rows {
    /// From class 1 on. The last stand for the streams.
    pub all: Vec<Row>,
    /// The classes in which the first few drain their sparse spans.
    pub twins: Range<usize>,
    /// For each stream, the class of its blocks of one step, of two steps, and so on.
    pub streams: Vec<[u8; MOST_MIXED_STEPS]>,
}

impl Rows {
    /// The design's own classes form one stream and each group's another, as far as they ask for it.
    pub fn of(design: &Design, target: Target) -> Result<Self> {
        let row = |class, is_hot| Row { class, is_hot, stream: 0 };
        let (pages, tree) = (target.page_classes(design)?, target.tree(design)?);
        let mut all: Vec<Row> =
            design.classes.iter().chain(&pages).map(|&class| row(class, false)).collect();
        all.extend(tree.classes.iter().map(|&(class, is_hot)| row(class, is_hot)));
        let (mut streams, mut first) = (Vec::new(), 0);
        if !target.is_hosted() {
            return Ok(Self { all, twins: 0..0, streams });
        }

        let first_twin = all.len() + 1;
        let small = design.classes.iter().take_while(|class| class.bytes <= LARGEST_SMALL);
        let twin = |&class| row(SizeClass { cached_blocks: 0, ..class }, false);
        all.extend(small.take(MAX_CLASSES.saturating_sub(all.len() + MAX_STREAMS)).map(twin));
        let twins = first_twin..all.len() + 1;

        let of_groups = design.groups.iter().map(|group| (group.classes.len(), group.hot));
        for (count, is_hot) in [(design.classes.len(), false)].into_iter().chain(of_groups) {
            let mut by_steps = [0; MOST_MIXED_STEPS];
            let own = all.iter_mut().enumerate().skip(first).take(count);
            for (index, row) in own.filter(|(_, row)| row.class.birth_order) {
                row.stream = streams.len() as u8 + 1;
                by_steps[(row.class.bytes / STEP) as usize - 1] = index as u8 + 1;
            }
            first += count;
            if by_steps.iter().any(|&class| class > 0) {
                let (first_span_kib, span_kib) = (MIXED_SPAN_KIB, MIXED_SPAN_KIB);
                let spans =
                    SizeClass { bytes: STEP, first_span_kib, span_kib, ..Default::default() };
                all.push(row(spans, is_hot));
                streams.push(by_steps);
            }
        }
        ensure!(
            streams.len() <= MAX_STREAMS,
            "at most {MAX_STREAMS} sets of classes can have `birth_order`"
        );
        ensure!(
            all.len() <= MAX_CLASSES,
            "it can have at most {MAX_CLASSES} classes, and each set with `birth_order` counts as one more"
        );
        Ok(Self { all, twins, streams })
    }

    pub fn last_with_blocks(&self) -> u64 {
        (self.all.len() - self.streams.len()) as u64
    }
}
