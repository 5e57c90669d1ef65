//! Changes of kind to a design, whose worth a trace cannot show. They change where the program's own
//! accesses land, or how it fares on a larger input, so only real runs can judge them.

use serde::{Deserialize, Serialize};

use crate::design::spans::SpanChoices;
use crate::design::{LARGEST_SMALL, MAX_POLICY_KIB};
use crate::{Design, SizeClass};

const LONG_SPAN_KIB: u32 = 64;
/// A longer list would hand out scattered blocks for longer, before the stream is used again.
const MOST_CACHED_IN_ORDER: u16 = 256;

/// One such change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Choice {
    /// Dense memory lies on huge pages from its first byte, however large it gets.
    HugePages,
    /// Blocks of up to 64 bytes lie in the order of their birth.
    TinyInBirthOrder,
    /// Those of up to 256 bytes do.
    SmallInBirthOrder,
    /// A busy class has spans of many pages, which hardware prefetchers can follow.
    LongSpans,
    /// Free memory is kept, and not faulted in again.
    KeepMemory,
    /// Free memory goes back soon, and a small heap has no huge page that it might not fill.
    ReturnMemory,
}

impl Choice {
    /// In the order in which they are applied.
    pub const ALL: [Self; 6] = [
        Self::ReturnMemory,
        Self::HugePages,
        Self::TinyInBirthOrder,
        Self::SmallInBirthOrder,
        Self::LongSpans,
        Self::KeepMemory,
    ];

    /// In a few words.
    pub fn name(self) -> &'static str {
        match self {
            Self::HugePages => "huge pages from the first byte",
            Self::TinyInBirthOrder => "birth order up to 64 bytes",
            Self::SmallInBirthOrder => "birth order up to 256 bytes",
            Self::LongSpans => "long spans",
            Self::KeepMemory => "keeping free memory",
            Self::ReturnMemory => "returning free memory",
        }
    }

    /// Whether they are two answers to one question.
    pub fn excludes(self, other: Self) -> bool {
        let is_order = |it| matches!(it, Self::TinyInBirthOrder | Self::SmallInBirthOrder);
        let is_retention = |it| matches!(it, Self::KeepMemory | Self::ReturnMemory);
        (is_order(self) && is_order(other)) || (is_retention(self) && is_retention(other))
    }

    fn apply(self, design: &mut Design) {
        let mut order_up_to = |bytes: u32| {
            for class in design.classes.iter_mut().filter(|it| it.bytes <= bytes && it.can_mix()) {
                class.birth_order = true;
                class.cached_blocks = class.cached_blocks.min(MOST_CACHED_IN_ORDER);
            }
        };
        match self {
            Self::TinyInBirthOrder => order_up_to(64),
            Self::SmallInBirthOrder => order_up_to(256),
            Self::HugePages if design.huge_pages => {}
            Self::HugePages => {
                (design.huge_after_kib, design.huge_below_kib) = (0, MAX_POLICY_KIB);
                design.huge_from_kib = 4 << 10;
                // A mapping of its own would begin and end on small pages.
                design.direct_kib = 16 << 10;
            }
            Self::LongSpans => {
                let small = design.classes.iter_mut().filter(|it| it.bytes <= LARGEST_SMALL);
                for SizeClass { bytes, span_kib, .. } in small {
                    *span_kib = SpanChoices::new(*bytes).at_least(LONG_SPAN_KIB).max(*span_kib);
                }
            }
            Self::KeepMemory => {
                design.retained_kib = design.retained_kib.max(32 << 10);
                design.retention_learns = true;
                design.decay_ms = design.decay_ms.max(2000);
                design.scavenge_kib = design.scavenge_kib.max(1024);
                design.direct_kib = 16 << 10;
            }
            Self::ReturnMemory => {
                design.retained_kib = design.retained_kib.min(128);
                design.decay_ms = design.decay_ms.min(30);
                design.huge_below_kib = 0;
                design.huge_from_kib = design.huge_from_kib.max(48 << 10);
            }
        }
    }
}

impl Design {
    /// With those of the `choices` that change anything.
    pub fn with(&self, choices: &[Choice]) -> Self {
        let mut design = self.clone();
        for choice in Choice::ALL.into_iter().filter(|it| choices.contains(it)) {
            let before = design.clone();
            choice.apply(&mut design);
            if design != before {
                design.choices.push(choice);
            }
        }
        design
    }
}
