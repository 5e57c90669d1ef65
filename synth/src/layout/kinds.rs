//! Chooses a kind of design by the program's accesses, as `tune` does by real runs.

use anyhow::Result;
use heapsmith_choice::weighed_bytes;
use heapsmith_simulator::Machine;
use heapsmith_sites::AccessSample;
use heapsmith_trace::Trace;
use rayon::prelude::*;

use super::judge::simulate;
use super::{Input, has_accesses};
use crate::replay::calls::Calls;
use crate::replay::estimator::Estimator;
use crate::{Choice, Design, Target};

/// Only this share of an estimated gain is counted on.
const TRUSTED_SHARE: f64 = 0.65;
/// Roughly what a small process has resident besides its heap.
const OTHER_BYTES: f64 = 4e6;

/// What one change is estimated to do by itself.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Judged {
    /// The change.
    pub choice: Choice,
    /// The program's run time with it, over that without.
    pub time: f64,
    /// The same for its memory.
    pub memory: f64,
}

impl Judged {
    /// Below 0 is a gain. The design is taken to be as small as the smallest peer.
    fn cost(&self, design: &Design) -> f64 {
        // The estimate leaves out some of what birth order costs a program that walks one size.
        let doubt = if self.choice == Choice::HugePages { 0.005 } else { 0.02 };
        let time = self.time.ln().max(TRUSTED_SHARE * self.time.ln()) + doubt;
        design.goal.cost(time, design.goal.weigh_beside_peers(self.memory.ln()))
    }
}

/// The changes of kind that were judged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kinds {
    /// The name of the machine.
    pub machine: String,
    /// Those that change the design.
    pub judged: Vec<Judged>,
}

impl Kinds {
    /// Those whose effect the simulated machine has been held to.
    pub const CHOICES: [Choice; 3] =
        [Choice::HugePages, Choice::TinyInBirthOrder, Choice::SmallInBirthOrder];

    /// Judges on those of the `traces` that have accesses, of which there must be one.
    pub(crate) fn judge(design: &Design, traces: &[&Trace], machine: &Machine) -> Result<Self> {
        let prepare = |&trace| {
            let sample = AccessSample::of(trace)?;
            Ok((Input { trace, sample, is_held_out: false, is_split: false }, Calls::of(trace)?))
        };
        let inputs: Vec<(Input, Calls)> =
            traces.iter().filter(|it| has_accesses(it)).map(prepare).collect::<Result<_>>()?;
        let plain = Design { groups: Vec::new(), modules: Default::default(), ..design.clone() };
        let changed = Self::CHOICES.map(|choice| (Some(choice), plain.with(&[choice])));
        let changed = changed.into_iter().filter(|(_, it)| *it != plain && it.check().is_ok());
        let designs = Vec::from_iter([(None, plain.clone())].into_iter().chain(changed));
        let figures: Vec<[f64; 2]> = (designs.par_iter())
            .map(|(_, design)| log_figures(design, &inputs, machine))
            .collect::<Result<_>>()?;
        let judged = designs.iter().zip(&figures).filter_map(|((choice, _), own)| {
            let [time, memory] = [0, 1].map(|index| (own[index] - figures[0][index]).exp());
            Some(Judged { choice: (*choice)?, time, memory })
        });
        Ok(Self { machine: machine.name().to_owned(), judged: judged.collect() })
    }

    /// The design with those that pay, and that keep it within its limit on the `traces`.
    pub(crate) fn apply(&self, design: &Design, traces: &[Trace]) -> Result<Design> {
        let mut paying = Vec::from_iter(self.judged.iter().filter(|it| it.cost(design) < 0.0));
        paying.sort_by(|one, other| one.cost(design).total_cmp(&other.cost(design)));
        let mut taken: Vec<Choice> = Vec::new();
        for &Judged { choice, .. } in paying {
            let changed = design.with(&[&taken[..], &[choice]].concat());
            if !taken.iter().any(|other| other.excludes(choice))
                && changed.check().is_ok()
                && changed.keeps_to_limit(traces)?
            {
                taken.push(choice);
            }
        }
        Ok(design.with(&taken))
    }
}

/// The means of the logarithms of the cycles and of the memory.
fn log_figures(design: &Design, inputs: &[(Input, Calls)], machine: &Machine) -> Result<[f64; 2]> {
    let estimator = Estimator::compile(design, Target::Linux)?;
    let all_shares: f64 = inputs.iter().map(|(input, _)| input.trace.share().calls).sum();
    let mut means = [0.0; 2];
    for (input, calls) in inputs {
        let (placements, cost) = estimator.place(design, calls, &[])?;
        let [program, _] = simulate(machine, false, input, placements, &[0.0], &mut [0.0])?;
        let calls = cost.ns_per_call * input.trace.summary().calls() as f64 * machine.gigahertz();
        let [peak, mean] = [cost.peak_bytes, cost.mean_bytes].map(|it| it as f64 + OTHER_BYTES);
        for (sum, figure) in
            means.iter_mut().zip([program.cycles() + calls, weighed_bytes(peak, mean)])
        {
            *sum += figure.ln() * input.trace.share().calls / all_shares;
        }
    }
    Ok(means)
}
