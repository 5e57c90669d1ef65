//! What a benchmark finds, and which of its differences count.

use heapsmith_choice::Spread;
use serde::Serialize;

use crate::statistics::Comparisons;
use crate::{Estimate, OutputCheck};

/// Code and stack placement alone move a program by about this much, however often it is run.
const LEAST_DIFFERENCE: f64 = 0.01;
/// A change of this share matters. While noise could hide one, the answer is left open.
pub const NOTABLE_CHANGE: f64 = 0.05;

/// One program under several allocators.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Benchmark {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The shell command that drove it, if it is a server.
    pub client: Option<String>,
    /// The pattern that found [`Figure::Metric`].
    pub metric: Option<String>,
    /// What it is called, if anything.
    pub metric_name: Option<String>,
    /// Its unit, if the user gave one.
    pub metric_unit: Option<String>,
    /// As for a latency.
    pub lower_metric_is_better: bool,
    /// Of standard input, for each run.
    pub input_bytes: u64,
    /// Timed ones. An allocator whose answer was known sooner has fewer.
    pub rounds: usize,
    /// How closely the outputs were compared.
    pub output_check: OutputCheck,
    /// None if the runs of each round took turns.
    pub why_no_turns: Option<String>,
    /// The baseline first.
    #[serde(skip)]
    pub results: Vec<Outcome>,
    #[serde(skip)]
    pub(crate) comparisons: Comparisons,
}

/// One allocator's runs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The contender's name.
    pub allocator: String,
    /// For the current one: the contender that it turned out to be.
    pub same_as: Option<String>,
    /// The file that had the `malloc` in use.
    pub malloc_from: Option<String>,
    /// Why its figures do not count.
    pub flag: Option<String>,
    /// By [`Figure`], and then by round.
    #[serde(skip)]
    pub(crate) samples: [Vec<f64>; Figure::ALWAYS_TAKEN.len() + 1],
}

/// What is taken from each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Figure {
    /// Of the program, or of a server's client.
    #[serde(rename = "wall_seconds")]
    WallTime,
    /// User and system time of the program's processes.
    #[serde(rename = "cpu_seconds")]
    CpuTime,
    /// Of its largest process.
    #[serde(rename = "peak_resident_bytes")]
    PeakMemory,
    /// The same over time, from samples.
    #[serde(rename = "mean_resident_bytes")]
    MeanMemory,
    /// The proportional set size of all its processes together, over time. A shared page counts once.
    #[serde(rename = "mean_proportional_bytes")]
    TreeMemory,
    /// From the output.
    #[serde(rename = "metric")]
    Metric,
}

impl Figure {
    pub(crate) const ALWAYS_TAKEN: [Self; 5] =
        [Self::WallTime, Self::CpuTime, Self::PeakMemory, Self::MeanMemory, Self::TreeMemory];
}

/// One allocator's figure over another's, round by round.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// All of a benchmark's intervals hold together with 95 % confidence.
    pub ratio: Estimate,
    /// What may be claimed.
    pub change: Change,
    /// No change is shown, but neither is a [notable](NOTABLE_CHANGE) one ruled out.
    #[serde(rename = "inconclusive")]
    pub is_inconclusive: bool,
}

/// Better or worse only if there are rounds enough, the interval leaves out 1, and the difference is
/// 1 % or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Change {
    Better,
    Worse,
    NoMeasurableDifference,
}

impl Change {
    /// What a ratio may claim. Less is better for a figure that `is_cost`.
    pub fn of(ratio: Estimate, has_rounds: bool, is_cost: bool) -> Self {
        let (spread, equal) = (Spread { low: ratio.low, high: ratio.high }, Spread::exactly(1.0));
        let is_clear = has_rounds && (spread.is_below(equal) || equal.is_below(spread));
        match is_clear && (ratio.mean - 1.0).abs() >= LEAST_DIFFERENCE {
            false => Self::NoMeasurableDifference,
            true if (ratio.mean < 1.0) == is_cost => Self::Better,
            true => Self::Worse,
        }
    }
}

impl Outcome {
    /// One from each timed round; none if it dropped out.
    pub fn samples(&self, figure: Figure) -> &[f64] {
        &self.samples[figure as usize]
    }

    /// How many timed rounds it ran.
    pub fn rounds(&self) -> usize {
        self.samples(Figure::WallTime).len()
    }

    /// None if it is flagged.
    pub fn estimate(&self, figure: Figure) -> Option<Estimate> {
        Estimate::of(self.samples(figure)).filter(|_| self.flag.is_none())
    }
}

impl Benchmark {
    /// Those that were taken.
    pub fn figures(&self) -> impl Iterator<Item = Figure> + use<> {
        let metric = self.metric.is_some().then_some(Figure::Metric);
        Figure::ALWAYS_TAKEN.into_iter().chain(metric)
    }

    /// The metric if there is one, and else wall time.
    pub fn speed_figure(&self) -> Figure {
        if self.metric.is_some() { Figure::Metric } else { Figure::WallTime }
    }

    /// Whether less of it is better.
    pub fn is_cost(&self, figure: Figure) -> bool {
        figure != Figure::Metric || self.lower_metric_is_better
    }

    /// With fewer rounds than this, every difference is inconclusive.
    pub fn least_rounds(&self) -> usize {
        self.comparisons.least_rounds()
    }

    /// None if either is flagged. `theirs` is the baseline, unless `ours` is the
    /// [challenger](crate::Plan::has_challenger).
    pub fn difference(
        &self,
        ours: &Outcome,
        theirs: &Outcome,
        figure: Figure,
    ) -> Option<Difference> {
        if ours.flag.is_some() || theirs.flag.is_some() {
            return None;
        }
        let ratio = self.comparisons.ratio(ours.samples(figure), theirs.samples(figure));
        let has_rounds = self.rounds >= self.least_rounds();
        let change = Change::of(ratio, has_rounds, self.is_cost(figure));
        let is_narrow = ratio.low > 1.0 - NOTABLE_CHANGE && ratio.high < 1.0 + NOTABLE_CHANGE;
        let is_inconclusive =
            change == Change::NoMeasurableDifference && !(has_rounds && is_narrow);
        Some(Difference { ratio, change, is_inconclusive })
    }

    /// Those against the baseline that are inconclusive.
    pub fn open_differences(&self) -> impl Iterator<Item = (Figure, Difference)> {
        let pairs =
            self.figures().flat_map(|figure| self.results[1..].iter().map(move |it| (it, figure)));
        pairs
            .filter_map(|(it, figure)| {
                Some((figure, self.difference(it, &self.results[0], figure)?))
            })
            .filter(|(_, found)| found.is_inconclusive)
    }

    /// About how many rounds would leave no difference inconclusive. None if none is.
    pub fn rounds_to_settle(&self) -> Option<usize> {
        let widest = self.open_differences().map(|(_, it)| it.ratio.margin()).reduce(f64::max)?;
        Some(self.rounds_to_narrow(widest))
    }

    /// An interval that is narrower than a notable change cannot hold both that and no change.
    pub(crate) fn rounds_to_narrow(&self, margin: f64) -> usize {
        self.comparisons.rounds_to_narrow(margin, NOTABLE_CHANGE.ln_1p() / 2.0)
    }
}
