//! The choices that turn a profile into a design, and that the search varies.

use rand::Rng;

use crate::{Goal, Target};

/// One choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Knob {
    /// The per cent of memory that one per cent of time is worth, when classes are chosen.
    ClassTimeWeight,
    /// The same for cache limits.
    CacheTimeWeight,
    /// The same for span sizes.
    SpanTimeWeight,
    /// Holes between blocks of unlike sizes, as a share of the bytes in the back end.
    BackEndHoles,
    /// Every size up to this gets a class, seen or not.
    AlwaysClassed,
    /// Each list may hold at least this many bytes.
    LeastCachedBytes,
    /// Spans are sized for this many times the objects that were seen.
    SpanScale,
    ScavengeKib,
    LeastRetainedKib,
    /// The share of the deepest dip in live bytes that is kept, not returned.
    RetainedDip,
    DecayMs,
    PopulatedKib,
    /// The share of the peak up to which the heap grows by huge pages.
    HugeShare,
    /// For large and small blocks alike, from the start.
    HugeEverywhere,
    NewestSpanFirst,
    ReallocRoomSixteenths,
}

/// A knob, its values, and the usual one for speed, balance and memory.
const KNOBS: [(Knob, &[f64], [usize; 3]); 16] = [
    (Knob::ClassTimeWeight, &[0.004, 0.016, 0.0625, 0.25, 1.0, 4.0, 16.0, 64.0], [6, 4, 2]),
    (Knob::CacheTimeWeight, &[0.004, 0.016, 0.0625, 0.25, 1.0, 4.0, 16.0, 64.0], [6, 4, 2]),
    (Knob::SpanTimeWeight, &[0.0, 0.016, 0.0625, 0.25, 1.0], [3, 2, 0]),
    (Knob::BackEndHoles, &[0.01, 0.04, 0.16], [1, 1, 1]),
    (Knob::AlwaysClassed, &[64.0, 256.0, 1024.0], [2, 2, 2]),
    (Knob::LeastCachedBytes, &[512.0, 2048.0, 8192.0, 32768.0], [3, 2, 2]),
    (Knob::SpanScale, &[0.06, 0.25, 1.0, 4.0, 16.0], [3, 2, 2]),
    (Knob::ScavengeKib, &[4.0, 16.0, 64.0, 256.0, 1024.0], [4, 2, 0]),
    (Knob::LeastRetainedKib, &[128.0, 512.0, 2048.0, 8192.0, 32768.0], [4, 2, 2]),
    (Knob::RetainedDip, &[0.0, 1.25], [1, 1, 1]),
    (Knob::DecayMs, &[30.0, 125.0, 500.0, 2000.0], [3, 2, 1]),
    (Knob::PopulatedKib, &[0.0, 32.0, 128.0, 512.0], [3, 2, 1]),
    (Knob::HugeShare, &[0.0, 0.5, 1.0], [2, 2, 1]),
    (Knob::HugeEverywhere, &[0.0, 1.0], [1, 0, 0]),
    (Knob::NewestSpanFirst, &[0.0, 1.0], [0, 0, 0]),
    (Knob::ReallocRoomSixteenths, &[0.0, 1.0, 4.0, 8.0], [1, 1, 1]),
];

impl Knob {
    /// Three can cost a lot on another input: a small size with no class is slow, so are faults one by
    /// one, and huge pages fill out sparse blocks. So balance, which cares for both, varies none of them.
    fn is_open_to(self, goal: Goal, target: Target) -> bool {
        match self {
            // Only the peak is scored for the ELF loader, and that would let it keep all for ever.
            Self::LeastRetainedKib
            | Self::DecayMs
            | Self::PopulatedKib
            | Self::HugeShare
            | Self::HugeEverywhere
                if target != Target::Linux =>
            {
                false
            }
            Self::RetainedDip | Self::ReallocRoomSixteenths if !target.is_hosted() => false,
            Self::AlwaysClassed => goal == Goal::Memory,
            Self::PopulatedKib => goal != Goal::Balanced,
            Self::HugeEverywhere => goal == Goal::Speed,
            _ => true,
        }
    }
}

/// A setting for each knob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Recipe {
    pub goal: Goal,
    pub target: Target,
    settings: [usize; KNOBS.len()],
}

impl Recipe {
    pub fn usual(goal: Goal, target: Target) -> Self {
        Self::usual_for_another(goal, target, goal)
    }

    /// The settings that are usual for `other`, as a start in a search for `goal`.
    pub fn usual_for_another(goal: Goal, target: Target, other: Goal) -> Self {
        let column = match other {
            Goal::Speed => 0,
            Goal::Balanced => 1,
            Goal::Memory => 2,
        };
        let settings = KNOBS
            .map(|(knob, _, usual)| usual[if knob.is_open_to(goal, target) { column } else { 1 }]);
        Self { goal, target, settings }
    }

    pub fn value(&self, knob: Knob) -> f64 {
        let (own, values, _) = KNOBS[knob as usize];
        debug_assert_eq!(own, knob);
        values[self.settings[knob as usize]]
    }

    /// With one knob set at random.
    pub fn mutated(mut self, random: &mut impl Rng) -> Self {
        let (knob, values, _) = KNOBS[random.random_range(0..KNOBS.len())];
        if knob.is_open_to(self.goal, self.target) {
            self.settings[knob as usize] = random.random_range(0..values.len());
        }
        self
    }

    /// In steps of any knob.
    pub fn distance_from_usual(&self) -> usize {
        let usual = Self::usual(self.goal, self.target).settings;
        self.settings.iter().zip(usual).map(|(own, usual)| own.abs_diff(usual)).sum()
    }
}
