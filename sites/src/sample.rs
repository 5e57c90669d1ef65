//! An even sample of a trace's accesses, small enough to keep in memory and go through many times.

use std::ops::Range;

use heapsmith_trace::{Access, AccessBatch, Error, Event, Trace};

const SAMPLED_ACCESSES: u64 = 10 << 20;
const WINDOW: usize = 1 << 15;
/// After a gap, this many only fill the caches.
const WARM_UP: usize = 1 << 12;

/// Accesses that one thread made with no allocator call between them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampledRun {
    /// The allocator calls that came before.
    pub calls: u64,
    /// Who made them.
    pub thread: u32,
    /// Whether accesses were left out just before.
    pub follows_gap: bool,
    /// Windows of about 32,768 accesses are numbered from 0.
    pub window: u32,
    /// How many of the program's accesses each stands for; 0 just after a gap.
    pub weight: f64,
    range: Range<usize>,
}

/// What a program did next.
#[non_exhaustive]
pub enum Step<'a> {
    /// It called the allocator.
    Call(Event),
    /// It used memory.
    Run(&'a SampledRun, &'a [Access]),
}

/// About ten million accesses, in windows that are spread evenly over the program's run.
#[derive(Default)]
pub struct AccessSample {
    runs: Vec<SampledRun>,
    accesses: Vec<Access>,
}

/// One that is kept.
struct Window {
    /// Among all the program's accesses.
    start: u64,
    measured: usize,
}

impl AccessSample {
    /// Empty if the trace has no accesses.
    pub fn of(trace: &Trace) -> Result<Self, Error> {
        let all = trace.summary().accesses.saturating_add(trace.summary().skipped_accesses);
        let stride = all as f64 / SAMPLED_ACCESSES as f64;
        let (mut sample, mut windows) = (Self::default(), Vec::<Window>::new());
        let (mut reader, mut batch) = (trace.accesses(), AccessBatch::default());
        let (mut position, mut kept_until, mut length) = (0_u64, 0, WINDOW);
        let (mut is_kept, mut warm_up_left) = (false, 0);
        while reader.read(&mut batch)? {
            for run in batch.runs() {
                position = position.saturating_add(run.skipped);
                length = if run.skipped > 0 { WINDOW } else { length };
                let mut rest = batch.accesses(run);
                while !rest.is_empty() {
                    if length == WINDOW {
                        let is_due = |last: &Window| {
                            (position - last.start) as f64 >= last.measured as f64 * stride
                        };
                        (length, is_kept) = (0, windows.last().is_none_or(is_due));
                        windows.extend(is_kept.then_some(Window { start: position, measured: 0 }));
                    }
                    let follows_gap = position != kept_until;
                    warm_up_left = if follows_gap { WARM_UP } else { warm_up_left };
                    let most = if is_kept && warm_up_left > 0 { warm_up_left } else { WINDOW };
                    let piece;
                    (piece, rest) = rest.split_at(rest.len().min(most).min(WINDOW - length));
                    length += piece.len();
                    position = position.saturating_add(piece.len() as u64);
                    if !is_kept {
                        continue;
                    }
                    let (start, window) = (sample.accesses.len(), windows.len() - 1);
                    sample.accesses.extend(piece);
                    sample.runs.push(SampledRun {
                        calls: run.calls,
                        thread: run.thread.0,
                        follows_gap,
                        window: window as u32,
                        weight: f64::from(warm_up_left == 0),
                        range: start..start + piece.len(),
                    });
                    windows[window].measured += if warm_up_left == 0 { piece.len() } else { 0 };
                    (kept_until, warm_up_left) =
                        (position, warm_up_left.saturating_sub(piece.len()));
                }
            }
        }
        sample.weigh(&windows, all);
        Ok(sample)
    }

    /// Each window stands for all up to the next. One that was cut short stands for no more than a
    /// whole one would, since it is noisy.
    fn weigh(&mut self, windows: &[Window], all: u64) {
        for run in &mut self.runs {
            let index = run.window as usize;
            let Window { start, measured } = windows[index];
            let covered =
                windows.get(index + 1).map_or(all, |next| next.start).saturating_sub(start);
            run.weight *= covered as f64
                / measured.max(covered.min(WINDOW as u64 / 2) as usize).max(1) as f64;
        }
    }

    /// How many it has kept.
    pub fn access_count(&self) -> usize {
        self.accesses.len()
    }

    /// Whether it has no gap, after which TLBs and outer caches would be stale.
    pub fn is_whole(&self) -> bool {
        !self.runs.iter().any(|run| run.follows_gap)
    }

    /// In order.
    pub fn runs(&self) -> &[SampledRun] {
        &self.runs
    }

    /// The accesses of one of the runs.
    pub fn accesses(&self, run: &SampledRun) -> &[Access] {
        &self.accesses[run.range.clone()]
    }

    /// Visits all the calls of the `trace` that it is from, with the runs among them.
    pub fn replay(&self, trace: &Trace, mut visit: impl FnMut(Step)) -> Result<(), Error> {
        let (mut events, mut calls) = (trace.events(), 0);
        for run in &self.runs {
            if run.calls > calls {
                calls += events
                    .read((run.calls - calls) as usize, |event| visit(Step::Call(event)))?
                    as u64;
            }
            visit(Step::Run(run, self.accesses(run)));
        }
        events.read(usize::MAX, |event| visit(Step::Call(event))).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use heapsmith_trace::{Origin, Request, ThreadId, TraceWriter};

    use super::*;

    #[test]
    fn weights_undo_sampling_that_favours_the_start() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.hst");
        let mut writer = TraceWriter::create(&path, &Origin::default()).unwrap();
        for gap in [0, 20 * WINDOW as u64] {
            let object = writer.allocate(ThreadId(0), Request::plain(8)).unwrap();
            let window = vec![Access::new(Some(object), 0, 8, false).unwrap(); WINDOW];
            for _ in 0..40 {
                writer.skip_accesses(gap);
                writer.access(ThreadId(0), &window).unwrap();
            }
        }
        writer.finish().unwrap();

        let (trace, mut by_object) = (Trace::open(&path).unwrap(), [0.0; 2]);
        let count = |step: Step| {
            if let Step::Run(run, accesses) = step {
                by_object[accesses[0].owner() - 1] += run.weight * accesses.len() as f64;
            }
        };
        AccessSample::of(&trace).unwrap().replay(&trace, count).unwrap();
        let windows = by_object.map(|accesses| (accesses / WINDOW as f64).round());
        assert_eq!(windows, [60.0, 820.0]);
    }
}
