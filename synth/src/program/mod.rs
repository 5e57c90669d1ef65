//! How a design knows its program again, after a rebuild or a renaming and on another input.
//!
//! No one sign is both proof and lasting, so [`Program::recognises`] weighs several.

mod favourites;
mod sighting;

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use heapsmith_trace::Trace;
use serde::{Deserialize, Serialize};

use self::sighting::Sighting;
use crate::design::inline;
use crate::{Design, Goal, Profile};

/// Fewer may be a library's or have common names, and so be in another program too.
const TELLING_FUNCTIONS: usize = 3;
/// With fewer first sizes, those that the input decides may be most of them.
const TELLING_SIZES: usize = 16;
const ALIKE_FIRST_SIZES: f64 = 0.75;
const UNLIKE_FIRST_SIZES: f64 = 0.5;
const ALIKE_PER_MILLE: u64 = 800;

/// What a design remembers of a program that it was made for. Whatever a trace did not show is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    /// The name of its file.
    name: String,
    build_id: String,
    /// Those that most allocations came through, apart from the runtime's.
    functions: Vec<String>,
    /// The first different sizes that were asked for. Start-up depends little on the input.
    first_sizes: Vec<u32>,
    /// The same without the C library's own requests, which many programs have in common.
    own_first_sizes: Vec<u32>,
    /// The least size of each band, and the thousandths of all requests that were in it.
    per_mille_by_size: Vec<(u32, u16)>,
}

/// From 0 to 1; `None` if either is empty.
fn overlap(first: &[u32], second: &[u32]) -> Option<f64> {
    let shared = first.iter().filter(|size| second.contains(size)).count();
    (!first.is_empty() && !second.is_empty())
        .then(|| 2.0 * shared as f64 / (first.len() + second.len()) as f64)
}

impl Program {
    /// One for each different program in `traces`.
    pub fn all_in(traces: &[Trace]) -> Result<Vec<Self>> {
        let mut programs: Vec<Self> = Vec::new();
        for trace in traces {
            let seen = Sighting::of(trace)?;
            if !programs.iter().any(|program| program.recognises(&seen)) {
                programs.push(seen.program);
            }
        }
        Ok(programs)
    }

    fn recognises(&self, seen: &Sighting) -> bool {
        let other = &seen.program;
        let shared =
            self.functions.iter().filter(|name| seen.all_functions.contains(*name)).count();
        let most_shared = self.functions.len().min(seen.all_functions.len());
        let shares_half = shared > 0 && 2 * shared >= most_shared;
        if !self.build_id.is_empty() && self.build_id == other.build_id
            || shares_half && shared >= TELLING_FUNCTIONS
        {
            return true;
        }
        let may_be_namesake =
            self.name == other.name || self.name.is_empty() || other.name.is_empty();
        // Hardly any function in common counts against it, unless its names were stripped.
        if seen.has_symbols && 8 * shared < most_shared {
            return may_be_namesake && self.has_sizes_like(other);
        }
        self.has_sizes_like(other)
            || (may_be_namesake || shares_half && seen.has_symbols) && !self.starts_unlike(other)
    }

    fn has_sizes_like(&self, other: &Self) -> bool {
        let theirs: BTreeMap<u32, u16> = other.per_mille_by_size.iter().copied().collect();
        let in_both = |&(size, own): &(u32, u16)| Some(u64::from(own.min(*theirs.get(&size)?)));
        let first_sizes = overlap(&self.own_first_sizes, &other.own_first_sizes)
            .or_else(|| overlap(&self.first_sizes, &other.first_sizes));
        self.per_mille_by_size.iter().filter_map(in_both).sum::<u64>() >= ALIKE_PER_MILLE
            || first_sizes.is_some_and(|share| share >= ALIKE_FIRST_SIZES)
    }

    fn starts_unlike(&self, other: &Self) -> bool {
        let is_unlike = |own: &[u32], theirs: &[u32]| {
            own.len().min(theirs.len()) >= TELLING_SIZES
                && overlap(own, theirs).is_some_and(|share| share < UNLIKE_FIRST_SIZES)
        };
        is_unlike(&self.first_sizes, &other.first_sizes)
            || is_unlike(&self.own_first_sizes, &other.own_first_sizes)
    }

    /// As `design.toml` lists them; empty if there are none.
    pub(crate) fn table(programs: &[Self]) -> String {
        if programs.is_empty() {
            return String::new();
        }
        let mut text = String::from(
            "\n# By these `heapsmith check` tells another program's trace. They do not affect the C.\n\
             programs = [\n",
        );
        for program in programs {
            let _ = writeln!(text, "  {},", inline(program));
        }
        text + "]\n"
    }
}

impl Design {
    /// Whether `trace` is of none of its programs, as far as can be known.
    pub fn is_foreign_to(&self, trace: &Trace) -> Result<bool> {
        let seen = Sighting::of(trace)?;
        if !self.programs.is_empty() {
            return Ok(!self.programs.iter().any(|program| program.recognises(&seen)));
        }
        let fresh = Self::optimise(&Profile::of(std::slice::from_ref(trace))?, Goal::Balanced);
        Ok(favourites::are_of_another_program(&self.classes, &fresh.classes, &seen.requests))
    }
}
