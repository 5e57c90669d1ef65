//! What `synth` and `check` found.

use heapsmith_synth::{Cost, Design, Requirements, Selected, Staleness, Target};

use crate::format::table::{Cell, aligned};
use crate::format::text::printable;
use crate::format::units::bytes;

/// The fastest first. Those that nothing beats on both counts are the front.
fn front_table(mut entries: Vec<(String, Cost)>, target: Target) -> String {
    entries.sort_by(|a, b| a.1.ns_per_call.total_cmp(&b.1.ns_per_call));
    let mut smallest_so_far = f64::INFINITY;
    let rows = entries.into_iter().map(|(name, cost)| {
        let front = if cost.weighed_bytes() < smallest_so_far { "yes" } else { "" };
        smallest_so_far = smallest_so_far.min(cost.weighed_bytes());
        let [peak, mean] = [cost.peak_bytes, cost.mean_bytes].map(Cell::bytes);
        vec![name.into(), Cell::number(cost.ns_per_call, 1), peak, mean, front.into()]
    });
    let [peak, mean] = match target {
        Target::Linux => ["peak memory", "mean memory"],
        Target::ElfLoader => ["peak memory", "held memory"],
        _ => ["heap to give", "heap and tables"],
    };
    aligned(&["allocator", "ns per call", peak, mean, "on the front"], &rows.collect::<Vec<_>>(), 0)
        + "\n"
}

/// The finalists beside the peers, and why the chosen one is what it is.
pub(super) fn search_text(
    selected: &Selected,
    requirements: &Requirements,
    design: &Design,
) -> String {
    let &Selected { ref search, ref race, chosen } = selected;
    let name = |index: usize| {
        format!("finalist {}{}", index + 1, if index == chosen { " (chosen)" } else { "" })
    };
    let (basis, costs, peers) = match race {
        Some(race) => ("Measured in replay", race.finalists.clone(), &race.peers[..]),
        None => (
            "Estimated, not measured",
            search.finalists.iter().map(|finalist| finalist.estimate).collect(),
            &[][..],
        ),
    };
    let peers = peers.iter().map(|(name, cost)| (printable(name), *cost));
    let entries =
        costs.into_iter().enumerate().map(|(index, cost)| (name(index), cost)).chain(peers);
    let mut text = format!(
        "\n{basis}, the best of {} designs:\n{}",
        search.tried,
        front_table(entries.collect(), design.target)
    );
    for peer in race.iter().flat_map(|race| race.better_peers(chosen, requirements)) {
        text += &format!(
            "For this goal and these traces, {} is better than the generated allocator.\n",
            printable(peer)
        );
    }

    text += "\nWhy this design:\n";
    text.extend(selected.reasons_for(design).iter().map(|reason| format!("- {reason}\n")));
    text + "\n"
}

/// How far a stored design is behind fresh ones.
pub fn staleness_text(
    Staleness { estimate, time_ratio, memory_ratio, is_over_limit, idle_groups, .. }: Staleness,
) -> String {
    let groups = format!(
        "No object would go to {idle_groups} of its groups: the program has changed, or the traces have no stacks.\n"
    );
    format!(
        "The design takes an estimated {:.1} ns per call, {} at the peak and {} on average.\n\
         That is {:.1} % more time and {:.1} % more memory than any finalist of a fresh search{}.\n",
        estimate.ns_per_call,
        bytes(estimate.peak_bytes),
        bytes(estimate.mean_bytes),
        100.0 * (time_ratio - 1.0),
        100.0 * (memory_ratio - 1.0),
        if is_over_limit { ", and over its own limit" } else { "" }
    ) + if idle_groups > 0 { &groups } else { "" }
}
