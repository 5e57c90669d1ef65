//! What the boots of two images showed, and which to use.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use heapsmith_bench::{Change, Estimate, LEAST_GAIN, Metric, NOTABLE_CHANGE};
use heapsmith_synth::Synthesis;
use heapsmith_trace::Trace;
use heapsmith_tracer::{Clock, GuestCheck};
use tempfile::TempDir;

use super::LEAST_ROUNDS;
use crate::tuning::publish;

/// What is taken from each measured boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestFigure {
    /// From the image's entry to `main`.
    Boot,
    /// From there to the answer, or for as long as the client ran.
    Workload,
    /// From the output.
    Metric,
}

/// One image's boots.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GuestOutcome {
    /// Its allocator's name.
    pub allocator: &'static str,
    /// Of the kernel and any initrd.
    pub image_bytes: u64,
    /// None if it did not pass with all of its RAM.
    pub least_ram_kib: Option<u64>,
    /// How it failed, if it did.
    pub flag: Option<String>,
    pub(super) boot: Vec<f64>,
    pub(super) workload: Vec<f64>,
    pub(super) metric: Vec<f64>,
}

impl GuestOutcome {
    pub(super) fn new(allocator: &'static str, image_bytes: u64) -> Self {
        Self { allocator, image_bytes, ..Self::default() }
    }

    /// One from each round; none if the figure was not taken.
    pub fn samples(&self, figure: GuestFigure) -> &[f64] {
        match figure {
            GuestFigure::Boot => &self.boot,
            GuestFigure::Workload => &self.workload,
            GuestFigure::Metric => &self.metric,
        }
    }

    /// None if the figure was not taken.
    pub fn estimate(&self, figure: GuestFigure) -> Option<Estimate> {
        Estimate::of(self.samples(figure)).filter(|it| it.mean > 0.0)
    }
}

/// Whether to change to the generated allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestVerdict {
    /// It is shown to gain, and noise cannot hide a notable loss.
    Change,
    /// It failed, or is not shown to gain while noise cannot hide a notable gain.
    Keep,
    /// Noise, or a lack of rounds, leaves it open.
    Inconclusive,
}

/// Everything that a [`GuestJob`](crate::GuestJob) made and measured.
pub struct GuestTuning {
    /// On the image's own allocator.
    pub current: GuestOutcome,
    /// On the generated one.
    pub generated: GuestOutcome,
    /// What the boots and workloads are measured in.
    pub clock: Clock,
    /// As the job had it.
    pub metric: Option<Metric>,
    /// That of the measured boots.
    pub ram_mib: u64,
    /// The design of the generated allocator, and how it was chosen.
    pub synthesis: Synthesis,
    /// The recording, or for the ELF loader the first of the traces that were given.
    pub trace: Trace,
    /// As the job had it.
    pub qemu: Vec<OsString>,
    /// The file that it boots, which is left built on the generated allocator.
    pub image_path: PathBuf,
    /// As the job had it.
    pub build: String,
    /// Likewise.
    pub check: GuestCheck,
    /// Where it is published, as an absolute path.
    pub folder: PathBuf,
    /// Whether the design was made from traces of other inputs. Those for the ELF loader may be of any.
    pub is_held_out: Option<bool>,
    pub(super) work: TempDir,
}

/// The logarithm of a ratio of costs: its least, its most, and the gain that may be claimed or else the loss.
#[derive(Clone, Copy)]
struct Excess {
    low: f64,
    high: f64,
    proven: f64,
}

fn verdict(
    time: Excess,
    memory: f64,
    has_rounds: bool,
    cost: impl Fn(f64, f64) -> f64,
) -> GuestVerdict {
    // What a notable change is worth in time or in memory, whichever weighs more.
    let notable = cost(1.0, 0.0).max(cost(0.0, 1.0)) * NOTABLE_CHANGE.ln_1p();
    if cost(time.proven, memory) < -LEAST_GAIN && cost(time.high, memory) < notable {
        GuestVerdict::Change
    } else if !has_rounds || cost(time.low, memory) <= -notable {
        GuestVerdict::Inconclusive
    } else {
        GuestVerdict::Keep
    }
}

impl GuestTuning {
    /// Measured boots of each image.
    pub fn rounds(&self) -> usize {
        self.generated.workload.len()
    }

    /// The metric if there is one, and else the workload.
    pub fn speed_figure(&self) -> GuestFigure {
        if self.metric.is_some() { GuestFigure::Metric } else { GuestFigure::Workload }
    }

    fn is_cost(&self, figure: GuestFigure) -> bool {
        figure != GuestFigure::Metric || self.metric.as_ref().is_some_and(|it| it.lower_is_better)
    }

    /// Counts that only the guest has a say in need no more than two rounds.
    fn has_rounds(&self, figure: GuestFigure) -> bool {
        let is_steady = self.clock == Clock::Instructions
            && (figure == GuestFigure::Boot
                || (figure == GuestFigure::Workload && self.check.drive.is_none()));
        is_steady || self.rounds() >= LEAST_ROUNDS
    }

    /// The generated image's figure over the current one's, and what may be claimed of it.
    pub fn difference(&self, figure: GuestFigure) -> Option<(Estimate, Change)> {
        self.current.estimate(figure).and(self.generated.estimate(figure))?;
        let ratio =
            Estimate::of_ratios(self.generated.samples(figure), self.current.samples(figure))?;
        Some((ratio, Change::of(ratio, self.has_rounds(figure), self.is_cost(figure))))
    }

    /// Whether noise, or a lack of rounds, could hide a notable change in the figure.
    pub fn is_open(&self, figure: GuestFigure) -> bool {
        let is_wide = |(ratio, _): (Estimate, Change)| {
            ratio.high.ln().max(-ratio.low.ln()) >= NOTABLE_CHANGE.ln_1p()
        };
        !self.has_rounds(figure) || self.difference(figure).is_none_or(is_wide)
    }

    /// By the goal of the design, from the speed figure and the least RAM.
    pub fn verdict(&self) -> GuestVerdict {
        let (figure, ram) =
            (self.speed_figure(), self.generated.least_ram_kib.zip(self.current.least_ram_kib));
        let (Some((ours, theirs)), None) = (ram, &self.generated.flag) else {
            return GuestVerdict::Keep;
        };
        let Some((ratio, change)) = self.difference(figure) else {
            return GuestVerdict::Inconclusive;
        };
        let sign = if self.is_cost(figure) { 1.0 } else { -1.0 };
        let [one_end, mean, other_end] =
            [ratio.low, ratio.mean, ratio.high].map(|it| sign * it.ln());
        let time = Excess {
            low: one_end.min(other_end),
            high: one_end.max(other_end),
            proven: if change == Change::Better { mean } else { mean.max(0.0) },
        };
        let goal = self.synthesis.design.goal;
        let memory = (ours as f64 / theirs as f64).ln();
        verdict(time, memory, self.has_rounds(figure), |time, memory| goal.cost(time, memory))
    }

    /// Writes the trace, the very allocator that was built in, and `reports` by relative path and content.
    pub fn publish(&self, reports: Vec<(String, String)>) -> Result<()> {
        publish(&self.folder, self.work.path(), &self.trace, reports)
    }
}

#[cfg(test)]
mod tests {
    use heapsmith_synth::Goal;

    use super::*;

    #[test]
    fn ram_pays_for_time_as_the_goal_says_unless_noise_hides_a_loss() {
        use GuestVerdict::*;
        let of = |goal: Goal, mean: f64, margin: f64, memory| {
            let proven = if mean + margin < 0.0 { mean } else { mean.max(0.0) };
            let time = Excess { low: mean - margin, high: mean + margin, proven };
            verdict(time, memory, true, |time, memory| goal.cost(time, memory))
        };
        assert_eq!(Goal::ALL.map(|goal| of(goal, 0.1, 0.0, -0.3)), [Change, Keep, Change]);
        assert_eq!(Goal::ALL.map(|goal| of(goal, -0.1, 0.0, 0.3)), [Keep, Change, Keep]);
        assert_eq!(of(Goal::Balanced, 0.0, 0.01, 0.0), Keep);
        assert_eq!(of(Goal::Balanced, -0.1, 0.2, 0.0), Inconclusive);
        assert_eq!(of(Goal::Balanced, 0.0, 0.5, -0.1), Inconclusive);
    }
}
