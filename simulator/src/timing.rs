//! The timed passes over real allocators. Exactly one process works at any moment, and the
//! allocators take turns batch by batch, so that a noisy moment falls on all alike.

use anyhow::Result;
use hdrhistogram::Histogram;
use heapsmith_trace::Trace;

use crate::batches::Batches;
use crate::native::{BATCH, Launcher, Library, Mode, Replayer};
use crate::results::latency_histogram;
use crate::{Failure, Latency};

const START_UPS: usize = 7;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

struct Timed {
    round_means: Vec<f64>,
    single_calls: Histogram<u64>,
    failure: Option<Failure>,
}

impl Timed {
    fn serve(&mut self, replayer: &mut Replayer, mode: Mode, batch: &Batches, total_calls: u64) {
        if self.failure.is_some() {
            return;
        }
        if let Err(stop) = replayer.exchange(mode, batch.calls()) {
            self.failure = Some(Failure::new(batch.start, stop));
            return;
        }
        let elapsed = replayer.header().elapsed_ns;
        match (mode, self.round_means.last_mut()) {
            (Mode::TimeBatch, Some(mean)) => *mean += elapsed as f64 / total_calls as f64,
            _ => {
                for outcome in replayer.outcomes() {
                    self.single_calls.saturating_record(outcome.amount.saturating_sub(elapsed));
                }
            }
        }
    }

    fn finish(self) -> Result<Latency, Failure> {
        self.failure.map_or(Ok(()), Err)?;
        let median = median(self.round_means.clone());
        Ok(Latency {
            round_means: self.round_means,
            ..Latency::new(median, &self.single_calls, 1.0)
        })
    }
}

/// Replays the trace `rounds` times for the mean, and once more with a timer around each call.
/// `progress` hears the number of calls made so far, over all passes.
pub(crate) fn time(
    trace: &Trace,
    launcher: &Launcher,
    libraries: &[&Library],
    rounds: usize,
    progress: impl Fn(u64),
) -> Result<Vec<Result<Latency, Failure>>> {
    let (total_calls, threaded) = (trace.summary().calls(), trace.summary().threads > 1);
    let mut timed: Vec<Timed> = (libraries.iter())
        .map(|_| Timed {
            round_means: Vec::new(),
            single_calls: latency_histogram(),
            failure: None,
        })
        .collect();
    let mut order: Vec<usize> = (0..libraries.len()).collect();
    for pass in 0..=rounds {
        let mode = if pass < rounds { Mode::TimeBatch } else { Mode::TimeEach };
        if pass < rounds {
            timed.iter_mut().for_each(|timed| timed.round_means.push(0.0));
        }
        let mut replayers: Vec<Replayer> = libraries
            .iter()
            .map(|library| launcher.launch(library, threaded))
            .collect::<Result<_>>()?;
        let mut batches = Batches::new(trace);
        while batches.advance(BATCH)? {
            order.rotate_left(1);
            for &index in &order {
                timed[index].serve(&mut replayers[index], mode, &batches, total_calls);
            }
            progress(pass as u64 * total_calls + batches.end());
        }
    }
    Ok(timed.into_iter().map(Timed::finish).collect())
}

/// For each library, the median nanoseconds from before its constructors to the end of a first call.
pub(crate) fn time_start_ups(launcher: &Launcher, libraries: &[&Library]) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); libraries.len()];
    for _ in 0..START_UPS {
        for (times, library) in times.iter_mut().zip(libraries) {
            times.push(launcher.time_start_up(library)? as f64);
        }
    }
    Ok(times.into_iter().map(median).collect())
}
