//! Finds the smallest heap in which a model completes a trace, by replaying it in heaps of several
//! sizes. Searches share each pass over the trace.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use heapsmith_models::{HEAP_BYTES, MOST_COMPONENT_HEAP_BYTES};
use heapsmith_trace::Trace;

use crate::AllocatorResult;
use crate::contender::assembly::Assembly;
use crate::machine::PAGE_BYTES;
use crate::passes::batches::{Batches, LARGEST_BATCH};
use crate::passes::relay::relay;
use crate::room::Turns;

/// The answer is found to within this fraction of it, or a page.
const PRECISION: u64 = 256;
/// For a model that ran out of a heap that the user chose.
const ROOMY_BYTES: u64 = MOST_COMPONENT_HEAP_BYTES;

/// Strides out from a first guess until it has passed the answer, and then halves the rest. In pages.
#[derive(Debug)]
struct Bracket {
    fails: u64,
    works: u64,
    next: u64,
    stride: u64,
}

impl Bracket {
    fn new(guess_bytes: u64, working_bytes: u64) -> Self {
        let (fails, works) =
            (HEAP_BYTES.start() / PAGE_BYTES - 1, working_bytes.div_ceil(PAGE_BYTES));
        let next = guess_bytes.div_ceil(PAGE_BYTES).min(works - 1).max(fails + 1);
        Self { fails, works, next, stride: (next / PRECISION).max(1) }
    }

    fn is_open(&self) -> bool {
        self.works - self.fails > (self.works / PRECISION).max(1)
    }

    fn note(&mut self, has_worked: bool) {
        *if has_worked { &mut self.works } else { &mut self.fails } = self.next;
        let middle = self.fails.midpoint(self.works);
        self.next = if has_worked {
            middle.max(self.works.saturating_sub(self.stride))
        } else {
            middle.min(self.fails + self.stride)
        };
        self.stride = self.stride.saturating_mul(4).min(self.works);
    }
}

/// For one model of an assembly.
struct Search {
    result: usize,
    model: usize,
    assembly: Assembly,
    bracket: Bracket,
}

/// For each named assembly that reached the end, the peak of each of its models.
fn replay(
    trace: &Trace,
    turns: &Turns,
    trials: &[(&str, Assembly)],
    progress: &dyn Fn(f64),
) -> Result<Vec<Option<Vec<u64>>>> {
    let needs: Vec<_> = trials.iter().map(|(name, _)| (*name, turns.heap.model())).collect();
    turns.take(&needs, |turn, watch| {
        let mut running: Vec<_> =
            trials[turn].iter().map(|(_, trial)| Some(trial.build())).collect();
        let (mut batches, left) = (Batches::new(trace), AtomicUsize::new(running.len()));
        let make = || {
            watch.look()?;
            progress(batches.batch.end() as f64 / trace.summary().calls().max(1) as f64);
            let goes_on =
                left.load(Ordering::Relaxed) > 0 && batches.advance(LARGEST_BATCH as usize)?;
            Ok(goes_on.then(|| batches.batch.clone()))
        };
        relay(&mut running, make, |slot, batch| {
            if slot.take_if(|allocator| batch.serve(&mut **allocator, None).is_err()).is_some() {
                left.fetch_sub(1, Ordering::Relaxed);
            }
        })?;
        let footprints = running.into_iter().map(|slot| Some(slot?.footprints()));
        Ok(footprints
            .map(|parts| Some(parts?.iter().map(|part| part.peak_bytes).collect()))
            .collect())
    })
}

/// The assembly in heaps that are known to be enough, and the peak of each of its models.
fn starting_point(
    trace: &Trace,
    turns: &Turns,
    assembly: &Assembly,
    result: &AllocatorResult,
) -> Result<Option<(Assembly, Vec<u64>)>> {
    let Some(failure) = &result.failure else {
        return Ok(Some((assembly.clone(), result.component_peak_bytes.clone())));
    };
    if !failure.out_of_memory || assembly.specs.iter().all(|spec| spec.heap_bytes() >= ROOMY_BYTES)
    {
        return Ok(None);
    }
    let roomy = (0..assembly.specs.len())
        .fold(assembly.clone(), |roomy, model| roomy.with_heap(model, ROOMY_BYTES));
    let peaks = replay(trace, turns, &[(&result.allocator, roomy.clone())], &|_| ())?.remove(0);
    Ok(peaks.map(|peaks| (roomy, peaks)))
}

/// `assemblies` has one for each of the `results` that is a model's.
pub(crate) fn add_smallest_heaps(
    trace: &Trace,
    turns: &Turns,
    assemblies: &[Option<Assembly>],
    results: &mut [AllocatorResult],
    progress: &dyn Fn(f64),
) -> Result<()> {
    let mut searches = Vec::new();
    for (result, assembly) in assemblies.iter().enumerate() {
        let Some(assembly) = assembly else { continue };
        let Some((assembly, peaks)) = starting_point(trace, turns, assembly, &results[result])?
        else {
            continue;
        };
        let reach = results[result].reach_bytes;
        searches.extend(peaks.into_iter().enumerate().map(|(model, peak)| {
            let bracket = Bracket::new(
                peak.max(reach.unwrap_or(0)),
                assembly.specs[model].heap_bytes().max(*HEAP_BYTES.start()),
            );
            Search { result, model, assembly: assembly.clone(), bracket }
        }));
    }
    loop {
        let open: Vec<&mut Search> =
            searches.iter_mut().filter(|search| search.bracket.is_open()).collect();
        if open.is_empty() {
            break;
        }
        let trials: Vec<(&str, Assembly)> = (open.iter())
            .map(|search| {
                let heap = search.bracket.next * PAGE_BYTES;
                (&*results[search.result].allocator, search.assembly.with_heap(search.model, heap))
            })
            .collect();
        for (search, completed) in open.into_iter().zip(replay(trace, turns, &trials, progress)?) {
            search.bracket.note(completed.is_some());
        }
    }
    for search in searches {
        *results[search.result].smallest_heap_bytes.get_or_insert(0) +=
            search.bracket.works * PAGE_BYTES;
    }
    Ok(())
}

/// A larger heap is not always enough too, so each single model is tried in just what the limit leaves it.
pub(crate) fn try_limit(
    trace: &Trace,
    turns: &Turns,
    assemblies: &[Option<Assembly>],
    results: &mut [AllocatorResult],
    limit: u64,
) -> Result<()> {
    let (trials, verdicts): (Vec<(&str, Assembly)>, Vec<_>) = (assemblies.iter().zip(results))
        .filter_map(|(assembly, result)| {
            let assembly = assembly.as_ref().filter(|assembly| assembly.specs.len() == 1)?;
            let heap = limit.checked_sub(result.unserved_mapping_bytes)?;
            (result.smallest_heap_bytes? <= heap).then(|| {
                (
                    (&*result.allocator, assembly.with_heap(0, heap)),
                    &mut result.completes_at_max_heap,
                )
            })
        })
        .unzip();
    for (verdict, completed) in verdicts.into_iter().zip(replay(trace, turns, &trials, &|_| ())?) {
        *verdict = Some(completed.is_some());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bracket_closes_on_the_threshold_from_any_guess() {
        for (needed, guess, most_trials) in
            [(5000, 4999, 2), (5000, 5000, 2), (5000, 40, 20), (77, 1 << 30, 40), (3, 3, 1)]
        {
            let (mut bracket, mut trials) = (Bracket::new(guess * PAGE_BYTES, 1 << 40), 0);
            while bracket.is_open() {
                bracket.note(bracket.next >= needed);
                trials += 1;
            }
            let least = needed.max(16);
            assert!((least..=least + least / 255).contains(&bracket.works), "{bracket:?}");
            assert!(trials <= most_trials, "{trials} for {needed} from {guess}");
        }
    }
}
