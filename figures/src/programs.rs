//! The real program on what `tune` makes of another input, beside each peer.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use heapsmith_bench::{Benchmark, Difference, Figure, Outcome, OutputCheck, Plan, Turning};
use heapsmith_simulator::Contender;
use heapsmith_synth::{LIBRARY_FILE, Requirements, Target};
use heapsmith_tuning::{GENERATED, Job};

use crate::cells::{MIB, mean, ratio};
use crate::generated::{BALANCED, Generator};
use crate::workloads::Workload;

pub const WORKLOADS: [Workload; 22] = [
    Workload::Sqlite,
    Workload::Speedtest1,
    Workload::Redis,
    Workload::CPython,
    Workload::Nginx,
    Workload::Cxx,
    Workload::Xmllint,
    Workload::Xalan,
    Workload::Lua,
    Workload::Jq,
    Workload::Gawk,
    Workload::Povray,
    Workload::Dot,
    Workload::Cppcheck,
    Workload::Uncrustify,
    Workload::Perl,
    Workload::Z3,
    Workload::Ruby,
    Workload::Sassc,
    Workload::Yosys,
    Workload::Rustfmt,
    Workload::Ripgrep,
];

pub fn report(workloads: &[Workload], peers: &[Contender], budget: Duration) -> Result<()> {
    println!("## Whole programs\n");
    println!(
        "| program | changes taken | time in allocation | rounds | turns | seconds | fastest peer | time / its \
         | mean MiB | smallest peer | memory / its | time / untrained | memory / untrained |"
    );
    println!("|{}", "---|".repeat(13));
    let generator = &mut Generator::new()?;
    for &workload in workloads {
        let stranger =
            if workload == Workload::CPython { Workload::Sqlite } else { Workload::CPython };
        let untrained = generator.get(&stranger.record()?, BALANCED)?.folder.join(LIBRARY_FILE);
        let prepared = workload.prepare()?;
        let requirements = Requirements::new(None, None, Target::Linux);
        let mut job =
            Job::new(prepared.plan_for("training", &[])?, requirements, prepared.folder.path());
        job.plan.budget = Job::USUAL_BUDGET;
        // The choice is made as a user's would be.
        job.plan.turning = Turning::Auto;
        let designed = job.design(&|_| ())?;

        let designs = [
            Contender::library(GENERATED, &designed.library())?,
            Contender::library("untrained", &untrained)?,
        ];
        let mut plan = prepared.plan(&[])?;
        plan.budget = budget;
        let found = benchmark(plan, &[peers, &designs].concat())?;
        let (others, [ours, untrained]) = found.results.split_last_chunk().expect("both ran");
        let (fastest, smallest) = (fastest(others), smallest(others));
        let over = |other: &Outcome, figure| ratio(ours.samples(figure), other.samples(figure), 3);
        let taken = designed.gains.iter().filter(|gain| gain.taken).map(|gain| &*gain.change);
        let lifetimes = designed.synthesis.design.groups.iter().find(|it| it.name == "long-lived");
        println!(
            "| {workload} | {} | {} | {} | {} | {:.2} | {} | {} | {:.1} | {} | {} | {} | {} |",
            Vec::from_iter(lifetimes.map(|_| "lifetimes").into_iter().chain(taken)).join("; "),
            designed.ceiling.map_or(String::new(), |it| format!("{:.0} %", 100.0 * it.time_share)),
            found.rounds,
            if found.why_no_turns.is_none() { "yes" } else { "no" },
            seconds(ours),
            fastest.allocator,
            over(fastest, Figure::WallTime),
            mean_mib(ours),
            smallest.allocator,
            over(smallest, Figure::MeanMemory),
            over(untrained, Figure::WallTime),
            over(untrained, Figure::MeanMemory)
        );
    }
    println!();
    Ok(())
}

/// As `heapsmith tune` runs it, but every contender must take over and give the very same answers.
pub fn benchmark(mut plan: Plan, contenders: &[Contender]) -> Result<Benchmark> {
    // The intervals then allow for more comparisons than any table makes, as those are of wall
    // time alone.
    plan.has_challenger = true;
    let found = Benchmark::run(&plan, contenders, &|_, _| ())?;
    let command = found.command.join(" ");
    if let Some((name, flag)) =
        found.results.iter().find_map(|it| Some((&it.allocator, it.flag.as_ref()?)))
    {
        bail!("`{command}` on {name}: {flag}");
    }
    ensure!(found.output_check == OutputCheck::Exact, "`{command}` has no steady answers");
    Ok(found)
}

pub fn time_difference(found: &Benchmark, ours: &Outcome, theirs: &Outcome) -> Difference {
    found.difference(ours, theirs, Figure::WallTime).expect("none is flagged")
}

fn seconds(outcome: &Outcome) -> f64 {
    mean(outcome.samples(Figure::WallTime))
}

pub fn resident_mib(outcome: &Outcome) -> f64 {
    mean(outcome.samples(Figure::PeakMemory)) / MIB
}

pub fn fastest(peers: &[Outcome]) -> &Outcome {
    let least = peers.iter().min_by(|one, other| seconds(one).total_cmp(&seconds(other)));
    least.expect("there are peers")
}

pub fn mean_mib(outcome: &Outcome) -> f64 {
    mean(outcome.samples(Figure::MeanMemory)) / MIB
}

pub fn smallest(peers: &[Outcome]) -> &Outcome {
    let least = peers.iter().min_by(|one, other| mean_mib(one).total_cmp(&mean_mib(other)));
    least.expect("there are peers")
}
