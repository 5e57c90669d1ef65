//! Groups that might pay, the likeliest first.

use anyhow::Result;
use heapsmith_sites::{Affinity, Step};
use heapsmith_trace::Event;

use super::contexts::{Contexts, Known};
use super::judge::Verdict;
use super::plan::{Grouping, Shape, padded};
use super::{Input, growth, lifetimes};
use crate::{Design, Target};

/// Of the first-level misses, for a context or a class to be worth a trial.
const LEAST_MISS_SHARE: f64 = 0.01;
const MOST_ALONE: usize = 12;
/// How many times less, or more, than the rest of its class a context's bytes must be used.
const CONTRASTS: [f64; 2] = [4.0, 32.0];
const HOT_BYTES: [f64; 3] = [1e6, 4e6, 16e6];

pub(super) fn propose(
    design: &Design,
    contexts: &Contexts,
    inputs: &[Input],
    plain: &Verdict,
    target: Target,
) -> Result<Vec<Grouping>> {
    let proposer = Proposer { design, contexts, plain };
    let kinds = [
        lifetimes::candidates(contexts),
        if target.is_hosted() { growth::candidates(contexts) } else { Vec::new() },
        proposer.by_density(),
        proposer.by_affinity(inputs, target)?,
        proposer.alone(),
        proposer.padded_classes(),
        if target == Target::Linux { proposer.hot() } else { Vec::new() },
    ];
    let mut candidates: Vec<Grouping> = Vec::new();
    for rank in 0..kinds.iter().map(Vec::len).max().unwrap_or(0) {
        for new in kinds
            .iter()
            .filter_map(|kind| kind.get(rank))
            .filter(|new| proposer.changes_anything(new))
        {
            if !candidates
                .iter()
                .any(|old| (&old.members, old.shape, old.hot) == (&new.members, new.shape, new.hot))
            {
                candidates.push(new.clone());
            }
        }
    }
    Ok(candidates)
}

/// A group for each context that holds much of the heap and shares its class. Objects from one place
/// are mostly of one type, and a program often walks over just one type.
pub(super) fn busy_sites(contexts: &Contexts) -> Vec<Grouping> {
    const LEAST_SHARE_OF_BYTES: f64 = 0.01;
    const MOST_SHARE_OF_CLASS: f64 = 0.9;
    let all_bytes: f64 = contexts.all.iter().map(|context| context.own.mean_live_bytes).sum();
    let members = contexts.matching(|Known { class, own, .. }| {
        own.mean_live_bytes > LEAST_SHARE_OF_BYTES * all_bytes
            && own.allocations < MOST_SHARE_OF_CLASS * contexts.use_of_class(*class).allocations
    });
    members.into_iter().map(|it| Grouping::new("made in one place", vec![it], Shape::Own)).collect()
}

struct Proposer<'a> {
    design: &'a Design,
    contexts: &'a Contexts,
    plain: &'a Verdict,
}

impl Proposer<'_> {
    fn miss_share(&self, members: &[u8]) -> f64 {
        let misses: f64 =
            members.iter().map(|&member| self.plain.l1d_misses[usize::from(member)]).sum();
        misses / self.plain.l1d_misses.iter().sum::<f64>().max(1.0)
    }

    /// Those with enough misses, the most first.
    fn missing_most(&self, sets: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
        let mut sets: Vec<Vec<u8>> =
            sets.filter(|set| self.miss_share(set) >= LEAST_MISS_SHARE).collect();
        sets.sort_by(|one, other| self.miss_share(other).total_cmp(&self.miss_share(one)));
        sets
    }

    fn classes_missing_most(&self) -> Vec<Vec<u8>> {
        self.missing_most(
            (1..=self.design.classes.len()).map(|class| self.contexts.of_class(class as u8)),
        )
    }

    fn changes_anything(&self, grouping: &Grouping) -> bool {
        let classes = || grouping.members.iter().map(|&member| self.contexts.get(member).class);
        let bytes = |class: u8| self.design.classes[usize::from(class) - 1].bytes;
        let splits = |class: u8| {
            self.contexts.of_class(class).iter().any(|other| !grouping.members.contains(other))
        };
        match grouping.shape {
            Shape::Own => classes().any(|class| grouping.hot || splits(class)),
            Shape::Shared | Shape::Ordered => classes().min() != classes().max(),
            Shape::Roomy(_) => true,
            Shape::Padded => classes().any(|class| padded(bytes(class)) != bytes(class)),
        }
    }

    /// What is seldom used thins out the lines and pages of what is used often.
    fn by_density(&self) -> Vec<Grouping> {
        let classes = self.classes_missing_most();
        let sets = [classes.concat()].into_iter().chain(classes);
        let relative = |member: u8| {
            let context = self.contexts.get(member);
            context.own.density() / self.contexts.use_of_class(context.class).density()
        };
        let mut candidates = Vec::new();
        for set in sets.take(4) {
            let those = |wanted: &dyn Fn(f64) -> bool| {
                set.iter().copied().filter(|&member| wanted(relative(member))).collect()
            };
            for contrast in CONTRASTS {
                candidates.push(Grouping::new(
                    "seldom used",
                    those(&|it| it * contrast < 1.0),
                    Shape::Own,
                ));
                candidates.push(Grouping::new(
                    "often used",
                    those(&|it| it > contrast),
                    Shape::Own,
                ));
            }
        }
        candidates
    }

    fn by_affinity(&self, inputs: &[Input], target: Target) -> Result<Vec<Grouping>> {
        let mut graph = Affinity::default();
        for (index, input) in inputs
            .iter()
            .enumerate()
            .filter(|(_, input)| !input.is_held_out && input.sample.access_count() > 0)
        {
            let number = self.contexts.numbering(self.design, index);
            input.sample.replay(input.trace, |step| match step {
                Step::Call(
                    event @ (Event::Allocate { object, .. } | Event::Reallocate { object, .. }),
                ) => {
                    graph.allocated(
                        object,
                        Some(number(&event).into()).filter(|&number| number > 0),
                    );
                }
                Step::Run(run, _) if run.follows_gap || input.holds_out(run.window) => {
                    graph.interrupt()
                }
                Step::Run(run, accesses) => graph.accessed(accesses, run.weight),
                _ => {}
            })?;
        }
        let clusters = graph
            .clusters()
            .into_iter()
            .map(|nodes| nodes.into_iter().map(|node| node as u8).collect());
        let mixed = if target.is_hosted() { Shape::Ordered } else { Shape::Shared };
        let shaped = |members: Vec<u8>| {
            [Shape::Own, mixed].map(|shape| Grouping::new("used together", members.clone(), shape))
        };
        Ok(self.missing_most(clusters).into_iter().flat_map(shaped).collect())
    }

    /// What one place makes is often walked in the order that it was made.
    fn alone(&self) -> Vec<Grouping> {
        let is_within = |member: u8, outer: u8| {
            let chain = std::iter::successors(Some(member), |&it| {
                (it > 0).then(|| self.contexts.get(it).within)
            });
            chain.into_iter().any(|it| it == outer)
        };
        let all = self.contexts.matching(|_| true);
        let subtree = |outer: usize| {
            all.iter().copied().filter(|&member| is_within(member, outer as u8)).collect()
        };
        let sets = self.missing_most((1..self.contexts.all.len()).map(subtree)).into_iter();
        let candidates =
            sets.map(|members| Grouping::new("made in one place", members, Shape::Own));
        candidates.filter(|one| self.changes_anything(one)).take(MOST_ALONE).collect()
    }

    fn padded_classes(&self) -> Vec<Grouping> {
        let candidate = |members| Grouping::new("fitted to cache lines", members, Shape::Padded);
        self.classes_missing_most()
            .into_iter()
            .map(candidate)
            .filter(|one| self.changes_anything(one))
            .collect()
    }

    fn hot(&self) -> Vec<Grouping> {
        let candidate = |bytes: f64| Grouping {
            hot: true,
            ..Grouping::new("most used for their size", self.contexts.densest(bytes), Shape::Own)
        };
        HOT_BYTES.map(candidate).into()
    }
}
