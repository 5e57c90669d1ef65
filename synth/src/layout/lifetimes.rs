//! Keeps the few survivors of a burst off the burst's spans, so that those can empty.
//!
//! This needs only stacks, and is judged by memory alone, which the estimator predicts well.

use anyhow::Result;
use heapsmith_choice::weighed_bytes;
use rayon::prelude::*;

use super::Chosen;
use super::census::{LIFETIMES, USUAL_LIFETIME, Use};
use super::contexts::{Contexts, Known};
use super::judge::{Judge, Verdict};
use super::plan::{Grouping, Shape};
use crate::{Design, Goal};

/// Telling callers apart takes time, and so does faulting memory in again. Each must leave at most
/// this share of the memory.
const MOST_LEFT: f64 = 0.9;

/// One for each meaning of long-lived. Only classes with both kinds of object are split.
pub(super) fn candidates(contexts: &Contexts) -> Vec<Grouping> {
    let members = |index: usize| {
        let share = |it: Use| it.long_lived[index] / it.early.max(1.0);
        contexts.matching(|context: &Known| {
            share(context.own) > 0.5 && share(contexts.use_of_class(context.class)) < 0.9
        })
    };
    let mut sets: Vec<Vec<u8>> = (0..LIFETIMES).map(members).collect();
    sets.dedup();
    sets.into_iter().map(|set| Grouping::new("long-lived", set, Shape::Own)).collect()
}

/// What a program keeps it often walks later in the order that it was made. Without the passing
/// objects between them, those lie close together.
pub(super) fn in_birth_order(design: &Design, contexts: &Contexts) -> Grouping {
    let members = contexts.matching(|Known { class, own, .. }| {
        let usual = class.checked_sub(1).map(|index| design.classes[usize::from(index)]);
        usual.is_some_and(|it| it.can_mix()) && own.long_lived[USUAL_LIFETIME] > own.early / 2.0
    });
    Grouping::new("long-lived, in birth order", members, Shape::Ordered)
}

fn memory(verdict: &Verdict) -> f64 {
    weighed_bytes(verdict.held_out.peak_bytes, verdict.held_out.held_bytes)
}

fn returning(grouping: &Grouping) -> Grouping {
    Grouping { returns_memory: true, ..grouping.clone() }
}

/// Spans that empty save nothing while the heap keeps their pages. So each candidate is tried on a
/// design that returns them, and is held to what that design does without it.
pub(super) fn separate(chosen: &mut Chosen, judge: &Judge, contexts: &Contexts) -> Result<()> {
    let mut all: Vec<Grouping> =
        candidates(contexts).into_iter().filter_map(|it| it.without(&chosen.groupings)).collect();
    if all.is_empty() {
        return Ok(());
    }
    all.insert(0, Grouping::new("nothing", Vec::new(), Shape::Own));
    chosen.tried += all.len();
    let verdicts: Vec<Verdict> =
        all.par_iter().map(|it| chosen.judge_with(judge, &returning(it))).collect::<Result<_>>()?;
    let without = memory(&verdicts[0]).min(memory(&chosen.verdict));
    let smallest =
        all.into_iter().zip(verdicts).min_by(|a, b| memory(&a.1).total_cmp(&memory(&b.1)));
    let Some((grouping, lean)) = smallest.filter(|it| memory(&it.1) < MOST_LEFT * without) else {
        return Ok(());
    };

    let keeping = chosen.judge_with(judge, &grouping)?;
    if judge.plain().goal != Goal::Speed && memory(&lean) < MOST_LEFT * memory(&keeping) {
        chosen.keep(returning(&grouping), lean);
    } else if memory(&keeping) < MOST_LEFT * memory(&chosen.verdict) {
        chosen.keep(grouping, keeping);
    }
    Ok(())
}
