//! Chooses size classes by dynamic programming over the sizes in a profile.
//!
//! Every size either joins a class, which costs rounding and span overhead, or goes to the back
//! end, which costs a tag and time. Time is priced in bytes, and the cheapest partition wins.

use std::ops::RangeInclusive;

use crate::design::MAX_CLASSES;
use crate::design::size_class::STEP;
use crate::design::spans::SpanChoices;
use crate::profile::{Profile, SizeUse};
use crate::search::recipe::{Knob, Recipe};
use crate::{Goal, Target};

/// What a call to the back end costs beyond a cached call, in cached calls.
const BACK_END_CALL: f64 = 5.0;
/// Other inputs will use small sizes that this one did not: this share of the peak is imagined
/// to be spread evenly over them.
const UNSEEN_SHARE: f64 = 0.05;
/// A class's table row and list heads, used or not.
const CLASS_BYTES: f64 = 64.0;
/// Half the limit, to leave room for edits, and because every thread has a list for each.
const CLASS_BUDGET: usize = MAX_CLASSES / 2;
/// In an image, the code and the tables are to stay under 8 kB, or 5.5 kB for the memory goal.
const IMAGE_CLASS_BUDGETS: [usize; 2] = [72, 40];

/// Objects to plan memory for. Those that peak at another time than the heap count in part,
/// since their memory can serve other sizes in between.
pub(crate) fn planned_objects(size: &SizeUse) -> f64 {
    0.75 * size.live_at_peak + 0.25 * size.most_live
}

/// Returns each class as a range of sizes in steps.
pub(crate) fn choose(
    profile: &Profile,
    recipe: &Recipe,
    time_price: f64,
) -> Vec<RangeInclusive<usize>> {
    let budget = match recipe.target {
        Target::Linux | Target::ElfLoader => CLASS_BUDGET,
        _ => IMAGE_CLASS_BUDGETS[usize::from(recipe.goal == Goal::Memory)],
    };
    let mut class_bytes = CLASS_BYTES;
    loop {
        let classes = cheapest_partition(profile, recipe, time_price, class_bytes);
        if classes.len() <= budget {
            return classes;
        }
        class_bytes *= 4.0;
    }
}

/// The cheapest way to serve all sizes up to one candidate.
#[derive(Clone, Copy)]
struct Plan {
    cost: f64,
    /// The first candidate of the class that ends here; none if this one goes to the back end.
    class_start: Option<usize>,
}

fn cheapest_partition(
    profile: &Profile,
    recipe: &Recipe,
    time_price: f64,
    class_bytes: f64,
) -> Vec<RangeInclusive<usize>> {
    let (step_bytes, holes) = (profile.step, recipe.value(Knob::BackEndHoles));
    let small_steps = recipe.value(Knob::AlwaysClassed) as usize / step_bytes as usize;
    let is_aligned = |step: usize| (step as u32 * step_bytes).is_multiple_of(STEP);
    let is_used = |step: usize| profile.sizes[step].call_share > 0.0;
    let candidates: Vec<usize> = (1..profile.sizes.len())
        .filter(|&step| {
            step <= small_steps || is_used(step) || (!is_aligned(step - 1) && is_used(step - 1))
        })
        .collect();
    let unseen_bytes = UNSEEN_SHARE * profile.peak_live_bytes as f64 / small_steps as f64;

    let mut plans = vec![Plan { cost: 0.0, class_start: None }];
    for (last, &top) in candidates.iter().enumerate() {
        let size = &profile.sizes[top];
        let block_bytes = top as u32 * step_bytes;
        let waste_per_object = size.tag_spills * f64::from(STEP) + holes * f64::from(block_bytes);
        let back_end =
            planned_objects(size) * waste_per_object + size.call_share * BACK_END_CALL * time_price;
        let cost = if top <= small_steps { f64::INFINITY } else { plans[last].cost + back_end };
        let mut best = Plan { cost, class_start: None };

        let spans = SpanChoices::new(block_bytes);
        let (mut objects, mut rounding, mut is_used) = (0.0, 0.0, false);
        for (first, &step) in
            candidates[..=last].iter().enumerate().rev().take_while(|&(_, &step)| {
                step == top || (is_aligned(top) && may_share(step, top, step_bytes))
            })
        {
            let size = &profile.sizes[step];
            let unseen = if step <= small_steps {
                unseen_bytes / (step as u32 * step_bytes) as f64
            } else {
                0.0
            };
            objects += planned_objects(size);
            rounding +=
                (planned_objects(size) + unseen) * f64::from((top - step) as u32 * step_bytes);
            is_used |= size.call_share > 0.0;
            // A class in use has about one block idle in the thread cache.
            let upkeep = if is_used { spans.best(objects).1 + f64::from(block_bytes) } else { 0.0 };
            let cost = plans[first].cost + class_bytes + rounding + upkeep;
            if cost < best.cost {
                best = Plan { cost, class_start: Some(first) };
            }
        }
        plans.push(best);
    }

    let (mut classes, mut end) = (Vec::new(), candidates.len());
    while end > 0 {
        classes.extend(plans[end].class_start.map(|first| candidates[first]..=candidates[end - 1]));
        end = plans[end].class_start.unwrap_or(end - 1);
    }
    classes.reverse();
    classes
}

/// However the profile looks, rounding never takes over a fifth of a block, beyond a step of 16.
fn may_share(step: usize, top: usize, step_bytes: u32) -> bool {
    step.next_multiple_of((STEP / step_bytes) as usize) * 5 >= top * 4
}
