//! The timed passes over real allocators. Exactly one process works at any moment, and the
//! allocators take turns batch by batch, so that a noisy moment falls on all alike.

use anyhow::Result;
use hdrhistogram::Histogram;
use heapsmith_choice::Spread;
use heapsmith_models::Stop;
use heapsmith_trace::Trace;

use crate::native::{BATCH, EncodedCall, Lanes, Launcher, Library, Mode, Replayer, Schedule};
use crate::passes::batches::Batches;
use crate::results::latency_histogram;
use crate::room::{Need, Turns, share_done};
use crate::{Failure, Latency};

/// It leaves a batch room for the times among them.
const CALLS_AT_ONCE: usize = BATCH - 1024;
const START_UPS: usize = 9;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// One replay on one allocator.
#[derive(Default)]
struct Pass {
    calls: u64,
    elapsed_ns: u64,
    page_faults: u64,
    /// In [`Mode::TimeEach`].
    single_calls: Option<Histogram<u64>>,
    clock_step_ns: u64,
    failure: Option<Failure>,
}

impl Pass {
    fn serve(&mut self, replayer: &mut Replayer, mode: Mode, calls: &[EncodedCall]) {
        if self.failure.is_some() {
            return;
        }
        let count = |calls: &[EncodedCall]| calls.iter().filter(|it| it.is_for_allocator()).count();
        if let Err(stop) = replayer.exchange(mode, calls) {
            let stop = Stop { index: count(&calls[..stop.index]), ..stop };
            return self.failure = Some(Failure::new(self.calls, stop));
        }
        self.calls += count(calls) as u64;
        self.page_faults = replayer.header().page_faults;
        let elapsed = replayer.header().elapsed_ns;
        if let Mode::TimeBatch = mode {
            return self.elapsed_ns += elapsed;
        }
        self.clock_step_ns = replayer.header().clock_step_ns;
        let single_calls = self.single_calls.get_or_insert_with(latency_histogram);
        for (outcome, _) in
            replayer.outcomes().iter().zip(calls).filter(|(_, it)| it.is_for_allocator())
        {
            single_calls.saturating_record(outcome.amount.saturating_sub(elapsed));
        }
    }
}

/// The last of the passes has the single calls.
fn latency(mut passes: Vec<Pass>, calls: u64) -> Result<Latency, Failure> {
    passes.iter_mut().find_map(|pass| pass.failure.take()).map_or(Ok(()), Err)?;
    let last = passes.pop().unwrap_or_default();
    let means: Vec<f64> = passes.iter().map(|pass| pass.elapsed_ns as f64 / calls as f64).collect();
    let single_calls = last.single_calls.unwrap_or_else(latency_histogram);
    let mut latency =
        Latency::new(median(means.clone()), &single_calls, 1.0, Some(last.clock_step_ns as f64));
    (latency.round_means, latency.page_faults) = (means, passes[0].page_faults);
    Ok(latency)
}

/// Replays the trace `rounds` times for the mean, and once more with a timer around each call.
/// There is one of the `needs` for each library. `progress` hears the share that is done.
pub(crate) fn time(
    trace: &Trace,
    launcher: &Launcher,
    libraries: &[&Library],
    turns: &Turns,
    needs: &[(&str, Need)],
    rounds: usize,
    progress: impl Fn(f64),
) -> Result<Vec<Result<Latency, Failure>>> {
    let (summary, calls) = (trace.summary(), trace.summary().calls());
    let mut by_library: Vec<Vec<Pass>> = libraries.iter().map(|_| Vec::new()).collect();
    let mut first = 0;
    // Every round has all turns, so that a slow spell of the machine falls on all alike.
    for round in 0..=rounds {
        let mode = if round < rounds { Mode::TimeBatch } else { Mode::TimeEach };
        let passes = turns.take(needs, |turn, watch| {
            let mut running = Vec::new();
            for index in turn.clone() {
                let mut replayer = launcher.launch(libraries[index])?;
                replayer.expect_objects(turns.heap.objects);
                let failure = by_library[index].last().and_then(|pass| pass.failure.clone());
                running.push((replayer, Pass { failure, ..Pass::default() }));
            }
            let mut batches = Batches::new(trace);
            let (mut lanes, mut schedule) = (Lanes::new(summary), Schedule::new(summary));
            while batches.advance(CALLS_AT_ONCE)? {
                batches.batch.encode(&mut lanes, |call| schedule.add(call));
                for scheduled in schedule.take() {
                    first += 1;
                    for place in first..first + turn.len() {
                        let (replayer, pass) = &mut running[place % turn.len()];
                        pass.serve(replayer, mode, &scheduled);
                    }
                }
                watch.look()?;
                let done =
                    share_done(&turn, libraries.len(), batches.batch.end() as f64 / calls as f64);
                progress((round as f64 + done) / (rounds + 1) as f64);
            }
            Ok(running.into_iter().map(|(_, pass)| pass).collect())
        })?;
        by_library.iter_mut().zip(passes).for_each(|(earlier, pass)| earlier.push(pass));
    }
    Ok(by_library.into_iter().map(|passes| latency(passes, calls)).collect())
}

/// For each library, the median nanoseconds from before its constructors to the end of a first call,
/// and their spread.
pub(crate) fn time_start_ups(
    launcher: &Launcher,
    libraries: &[&Library],
) -> Result<Vec<(f64, Spread)>> {
    let mut times = vec![Vec::new(); libraries.len()];
    for _ in 0..START_UPS {
        for (times, library) in times.iter_mut().zip(libraries) {
            times.push(launcher.time_start_up(library)? as f64);
        }
    }
    Ok(times.iter().map(|times| (median(times.clone()), Spread::of_rounds(times))).collect())
}
