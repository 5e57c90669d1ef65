//! A seeded search for the best recipe, by the estimator.
//!
//! Each recipe makes a design from the start of the traces, and is judged on the whole of them. So
//! one that only suits what it has seen loses. The best are then made again from the whole.

pub(crate) mod choices;
mod classes;
mod density;
pub(crate) mod optimise;
pub(crate) mod race;
mod reasons;
pub(crate) mod recipe;
pub(crate) mod staleness;

use anyhow::{Result, ensure};
use heapsmith_trace::Trace;
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::design::arenas_for;
use crate::replay::calls::Calls;
use crate::replay::estimator::{Cost, Estimator};
use crate::search::recipe::Recipe;
use crate::{Design, Goal, Profile, Target};

/// It does not follow the number of cores, so that the result does not.
const GENERATION: usize = 6;
const MOST_GENERATIONS: u64 = 16;
/// Of all replays together.
const BUDGET_CALLS: u64 = 400_000_000;
/// The finalists are the best if memory matters as the goal says, this much less, and this much more.
const WEIGHT_FACTORS: [f64; 3] = [1.0, 1.0 / 6.0, 6.0];
/// With a limit the smallest is a finalist too, since the others may be too close to it.
const SMALLEST_FACTOR: f64 = 1e4;
/// What each step from the usual recipe must gain, in time. A knob that the traces do not feel then stays put.
const STEP_PENALTY: f64 = 0.002;
/// Differences in a tiny heap are not worth time.
const UNPRICED_BYTES: u64 = 64 << 10;

/// What to design for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Requirements {
    /// Where the allocator will run.
    pub target: Target,
    /// How to trade time against memory.
    pub goal: Goal,
    /// The most resident memory of a process, or the largest heap off Linux, on any of the traces.
    pub max_heap_bytes: Option<u64>,
    /// As [`Design::alignment`].
    pub alignment: u32,
    /// As [`Design::hardened`].
    pub hardened: bool,
    /// For the search.
    pub seed: u64,
}

impl Requirements {
    /// With no goal but a limit, the search looks for the fastest design that keeps to the limit.
    pub fn new(goal: Option<Goal>, max_heap_bytes: Option<u64>, target: Target) -> Self {
        let goal =
            goal.unwrap_or(if max_heap_bytes.is_some() { Goal::Speed } else { Goal::Balanced });
        Self { target, goal, max_heap_bytes, alignment: 16, hardened: false, seed: 0 }
    }

    /// Lower is better. Of those over the limit, the smallest is.
    pub(crate) fn score(&self, cost: Cost, weight_factor: f64) -> f64 {
        if self.allows(cost) {
            let memory = (cost.weighed_bytes() + UNPRICED_BYTES as f64).ln();
            self.goal.cost_in_replay(cost.ns_per_call.ln(), weight_factor * memory)
        } else {
            1e9 * ((cost.peak_bytes + UNPRICED_BYTES) as f64).ln()
        }
    }

    /// Whether it keeps to the limit.
    pub(crate) fn allows(&self, cost: Cost) -> bool {
        self.max_heap_bytes.is_none_or(|limit| cost.peak_bytes <= limit)
    }

    fn profiles(&self, traces: &[Trace]) -> Result<[Profile; 2]> {
        ensure!([8, 16].contains(&self.alignment), "the alignment must be 8 or 16");
        Profile::of_start_and_whole(traces, self.alignment)
    }

    fn design(&self, profile: &Profile, recipe: &Recipe) -> Design {
        Design {
            hardened: self.hardened,
            max_heap_bytes: self.max_heap_bytes.unwrap_or(0).min(i64::MAX as u64),
            ..Design::from_recipe(profile, recipe)
        }
    }
}

/// One of the best designs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finalist {
    /// Made from the whole of the traces, unless only that from their start keeps to the limit.
    pub design: Design,
    /// By the estimator.
    pub estimate: Cost,
    /// The same for its recipe's design from the first three quarters alone.
    pub held_out_estimate: Cost,
}

/// What a search found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The first is the estimator's choice.
    pub finalists: Vec<Finalist>,
    /// How many designs it replayed.
    pub tried: usize,
    /// Of the whole of the traces.
    pub profile: Profile,
    /// Whether the first finalist wastes so much in partly used spans that lifetimes are worth a look.
    pub(crate) is_fragmented: bool,
}

fn best(
    tried: &[(Recipe, Cost)],
    requirements: &Requirements,
    weight_factor: f64,
) -> (Recipe, Cost) {
    let score = |(recipe, cost): &&(Recipe, Cost)| {
        requirements.score(*cost, weight_factor)
            + STEP_PENALTY * recipe.distance_from_usual() as f64
    };
    *tried.iter().min_by(|a, b| score(a).total_cmp(&score(b))).expect("the usual ones were tried")
}

/// Small changes to the best so far. Half of them are to the goal's own.
fn next_generation(
    tried: &[(Recipe, Cost)],
    requirements: &Requirements,
    random: &mut impl Rng,
) -> Vec<Recipe> {
    let mut recipes: Vec<Recipe> = Vec::new();
    let [own, faster, smaller] = WEIGHT_FACTORS;
    let smaller = requirements.max_heap_bytes.map_or(smaller, |_| SMALLEST_FACTOR);
    for factor in [own, faster, own, smaller].into_iter().cycle().take(GENERATION) {
        let (mut recipe, _) = best(tried, requirements, factor);
        for _ in 0..random.random_range(1..=3) {
            recipe = recipe.mutated(random);
        }
        while recipes.contains(&recipe) || tried.iter().any(|(old, _)| *old == recipe) {
            recipe = recipe.mutated(random);
        }
        recipes.push(recipe);
    }
    recipes
}

impl Search {
    /// Designs from `traces`, and judges on those and on `held_out`. It compiles the estimator with
    /// `$HOSTCC` or `cc`. The same arguments always give the same result. `progress` hears the share done.
    pub(crate) fn run(
        traces: &[Trace],
        held_out: &[Trace],
        requirements: &Requirements,
        progress: &dyn Fn(f64),
    ) -> Result<Self> {
        let like = Design {
            direct_kib: optimise::direct_kib(requirements.goal),
            alignment: requirements.alignment,
            hardened: requirements.hardened,
            arenas: arenas_for(
                traces.iter().map(|trace| trace.summary().threads).fold(1, u32::max),
            ),
            ..Design::with_classes(Vec::new())
        }
        .fitted_to(requirements.target);
        let unpack =
            || traces.iter().chain(held_out).map(Calls::of).collect::<Result<Vec<Calls>>>();
        let (profiles, (calls, estimator)) = rayon::join(
            || requirements.profiles(traces),
            || (unpack(), Estimator::compile(&like, requirements.target)),
        );
        let ([start, whole], calls, estimator) = (profiles?, calls?, estimator?);
        for trace in held_out {
            ensure!(
                trace.share().program_calls > 0,
                "{} has no allocations to judge by",
                trace.path().display()
            );
        }
        let estimate = |profile: &Profile, recipe: &Recipe| {
            estimator.estimate(&requirements.design(profile, recipe), &calls)
        };
        let try_all = |recipes: Vec<Recipe>| -> Result<Vec<(Recipe, Cost)>> {
            recipes.into_par_iter().map(|recipe| Ok((recipe, estimate(&start, &recipe)?))).collect()
        };

        let usual = Goal::ALL
            .map(|other| Recipe::usual_for_another(requirements.goal, requirements.target, other));
        let (mut tried, mut random) =
            (try_all(usual.into())?, ChaCha8Rng::seed_from_u64(requirements.seed));
        let call_count: u64 = calls.iter().map(|calls| calls.trace.summary().calls()).sum();
        let generations = (BUDGET_CALLS / call_count / GENERATION as u64).min(MOST_GENERATIONS);
        for generation in 0..generations {
            progress(generation as f64 / generations as f64);
            tried.extend(try_all(next_generation(&tried, requirements, &mut random))?);
        }

        let finalist = |weight_factor: f64| -> Result<Finalist> {
            let (recipe, held_out_estimate) = best(&tried, requirements, weight_factor);
            let mut estimated = (requirements.design(&whole, &recipe), estimate(&whole, &recipe)?);
            if !requirements.allows(estimated.1)
                && held_out_estimate.peak_bytes < estimated.1.peak_bytes
            {
                estimated = (requirements.design(&start, &recipe), held_out_estimate);
            }
            Ok(Finalist { design: estimated.0, estimate: estimated.1, held_out_estimate })
        };
        let factors: Vec<f64> = (WEIGHT_FACTORS.into_iter())
            .chain(requirements.max_heap_bytes.map(|_| SMALLEST_FACTOR))
            .collect();
        let mut finalists: Vec<Finalist> = Vec::new();
        for new in factors.into_par_iter().map(finalist).collect::<Result<Vec<_>>>()? {
            if finalists.iter().all(|old| old.design != new.design) {
                finalists.push(new);
            }
        }
        if finalists.iter().any(|finalist| requirements.allows(finalist.estimate)) {
            finalists.retain(|finalist| requirements.allows(finalist.estimate));
        }
        let mut is_fragmented = false;
        for calls in calls[..traces.len()].iter().filter(|_| requirements.target.is_hosted()) {
            is_fragmented |= estimator.is_fragmented(&finalists[0].design, calls)?;
        }
        Ok(Self { finalists, tried: tried.len(), profile: whole, is_fragmented })
    }
}
