//! Whether `synth` chooses from accesses the kind of design that `tune` chooses by real runs.

use std::time::Duration;

use anyhow::Result;
use heapsmith_bench::Turning;
use heapsmith_synth::{Choice, Design, Requirements, Target};
use heapsmith_tuning::Job;

use crate::subjects::{Program, Subject};

fn kind_of(design: &Design) -> String {
    let has_order = design
        .classes
        .iter()
        .chain(design.groups.iter().flat_map(|it| &it.classes))
        .any(|it| it.birth_order);
    let order = if has_order { "birth order" } else { "size classes" };
    let pages = if design.choices.contains(&Choice::HugePages) { ", huge pages" } else { "" };
    format!("{order}{pages}")
}

/// `budget` is that of each `tune`.
pub fn report(programs: &[Program], budget: Duration) -> Result<()> {
    println!(
        "## Kinds\n\n| program | synth | tune | time, estimated and raced |\n|---|---|---|---|"
    );
    let mut agreed = 0;
    for &program in programs {
        let subject = Subject::of(program, &["sampled"])?;
        let estimated = subject.synthesis()?;
        let requirements = Requirements::new(None, None, Target::Linux);
        let mut job = Job::new(subject.plan(&[])?, requirements, &subject.file("tuned"));
        (job.plan.budget, job.plan.turning) = (budget, Turning::Auto);
        let raced = job.design(&|_| ())?;
        let times = estimated.kinds.iter().flat_map(|kinds| &kinds.judged).filter_map(|judged| {
            let gain = raced.gains.iter().find(|gain| gain.change == judged.choice.name())?;
            Some(format!("{}: {:.2} and {:.2}", gain.change, judged.time, gain.time?.mean))
        });
        let [ours, theirs] = [&estimated.design, &raced.synthesis.design].map(kind_of);
        agreed += usize::from(ours == theirs);
        println!("| {} | {ours} | {theirs} | {} |", subject.name, Vec::from_iter(times).join("; "));
    }
    println!("\nThey agree on {agreed} of {}.\n", programs.len());
    Ok(())
}
