//! What `tune` found before its verdict: how much there is to gain, and what each change did.

use heapsmith_bench::Estimate;
use heapsmith_tuning::{Ceiling, Gain};

use crate::benchmark::percent_text;
use crate::format::table::{Cell, Table};

/// In a few sentences.
pub fn ceiling_text(Ceiling { time_share, memory_share, nothing_to_win, .. }: Ceiling) -> String {
    let beyond = match nothing_to_win {
        true => "Its heap is small too, so there is next to nothing to win.",
        false => "An allocator can gain more only by where it puts things.",
    };
    format!(
        "On glibc, allocation and its page faults take about {:.0} % of the program's CPU time, and \
         overhead {:.0} % of its peak memory (estimated by replay). {beyond}",
        100.0 * time_share,
        100.0 * memory_share
    )
}

fn memory_text(ratio: f64) -> String {
    format!("{:+.1} %", 100.0 * (ratio - 1.0))
}

/// A sentence for each change that was taken or made the program fail, and one for the rest.
pub(crate) fn gains_text(gains: &[Gain]) -> Vec<String> {
    let taken = gains.iter().filter(|gain| gain.taken).filter_map(|gain| {
        let (time, memory) = (percent_text(gain.time?), memory_text(gain.memory?));
        Some(format!(
            "The race took {}: by itself, time {time} and mean memory {memory}.",
            gain.change
        ))
    });
    let failed = gains.iter().filter_map(|gain| {
        Some(format!("The race dropped {}, since {}.", gain.change, gain.failure.as_ref()?))
    });
    let left = gains.iter().filter(|gain| !gain.taken && gain.failure.is_none()).count();
    let others = if gains.iter().any(|gain| gain.taken) { "other " } else { "" };
    let left = (left > 0).then(|| format!("It tried {left} {others}changes, and left them out."));
    taken.chain(failed).chain(left).collect()
}

pub(crate) fn gains_table(gains: &[Gain]) -> Table {
    let row = |gain: &Gain| {
        let time = |it: Estimate| Cell::from(percent_text(it)).with("", 100.0 * (it.mean - 1.0));
        let memory = |ratio: f64| Cell::from(memory_text(ratio)).with("", 100.0 * (ratio - 1.0));
        Some(vec![
            gain.change.clone().into(),
            Cell::number(gain.rounds as f64, 0),
            time(gain.time?),
            memory(gain.memory?),
            if gain.taken { "yes" } else { "" }.into(),
        ])
    };
    Table {
        name: "race",
        title: "Each change by itself, against the search's design (measured)".into(),
        header: ["change", "rounds", "time", "mean memory", "taken"].map(String::from).into(),
        rows: gains.iter().filter_map(row).collect(),
        note: "These runs made the choice, so chance flatters what was taken. The verdict is from other runs.",
    }
}
