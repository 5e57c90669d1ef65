//! Learns HALO's groups from one trace, and finds them in another.

use anyhow::{Result, ensure};
use heapsmith_sites::{AccessSample, Affinity, Step};
use heapsmith_trace::{CallStacks, Event, StackId, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

use super::LARGEST_GROUPED;

/// Build ids, or else paths, and offsets. A recursive call counts once.
fn context_of(stacks: &CallStacks, stack: StackId) -> Vec<(&str, u64)> {
    let mut seen = FxHashSet::default();
    let frames = stacks.frames_of(stack).into_iter().filter(|&frame| seen.insert(frame));
    (frames.map(|frame| stacks.frames()[frame.0 as usize]))
        .map(|frame| {
            let module = &stacks.modules()[frame.module.0 as usize];
            (
                if module.build_id.is_empty() { &*module.path } else { &*module.build_id },
                frame.offset,
            )
        })
        .collect()
}

/// The group of each of the stacks in `trace`.
pub(super) fn by_stack(training: &Trace, trace: &Trace) -> Result<Vec<Option<u8>>> {
    let (learnt, stacks) = (training.call_stacks()?, trace.call_stacks()?);
    ensure!(
        training.summary().accesses > 0 && !learnt.frames().is_empty(),
        "halo learns from accesses and call stacks, and {} does not have both; record it with --accesses",
        training.path().display()
    );
    let mut contexts: FxHashMap<Vec<(&str, u64)>, u32> = FxHashMap::default();
    let mut known: Vec<Option<u32>> = vec![None; learnt.stack_count()];
    let mut graph = Affinity::default();
    AccessSample::of(training)?.replay(training, |step| {
        let (object, size, stack) = match step {
            Step::Call(Event::Allocate { object, request, stack, .. }) => {
                (object, request.size, stack)
            }
            Step::Call(Event::Reallocate { object, size, stack, .. }) => (object, size, stack),
            Step::Run(run, accesses) => {
                if run.follows_gap {
                    graph.interrupt();
                }
                return graph.accessed(accesses, run.weight);
            }
            _ => return,
        };
        let number = || {
            let next = contexts.len() as u32;
            *contexts.entry(context_of(&learnt, stack)).or_insert(next)
        };
        let context =
            known.get_mut(stack.0 as usize).map(|known| *known.get_or_insert_with(number));
        graph.allocated(object, context.filter(|_| size <= LARGEST_GROUPED));
    })?;

    let clusters = (0..).zip(graph.clusters());
    let groups: FxHashMap<u32, u8> = clusters
        .flat_map(|(group, members)| members.into_iter().map(move |it| (it, group)))
        .collect();
    let group_of =
        |stack: u32| groups.get(contexts.get(&context_of(&stacks, StackId(stack)))?).copied();
    Ok((0..stacks.stack_count() as u32).map(group_of).collect())
}
