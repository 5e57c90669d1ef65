//! Chooses what goes into fast memory: the contexts with the most accesses for each byte.

use anyhow::Result;
use rayon::prelude::*;

use super::Chosen;
use super::contexts::Contexts;
use super::judge::Judge;
use super::plan::{Grouping, Shape};

/// Mean live bytes to try, in shares of the fast memory. Too few leave it idle. With too many it
/// goes to whatever comes first.
const SHARES: [f64; 8] = [0.03, 0.125, 0.25, 0.5, 0.75, 1.0, 2.0, f64::INFINITY];

pub(super) fn fill(
    chosen: &mut Chosen,
    judge: &Judge,
    contexts: &Contexts,
    dram_bytes: u64,
) -> Result<()> {
    let mut sets = SHARES.map(|share| contexts.densest(share * dram_bytes as f64)).to_vec();
    sets.dedup();
    chosen.tried += sets.len();
    let accesses = |members: &[u8], wanted: &[u8]| -> f64 {
        members
            .iter()
            .filter(|member| wanted.contains(member))
            .map(|&member| contexts.get(member).own.accesses)
            .sum()
    };
    let try_set = |set: Vec<u8>| {
        let mut pools = chosen.groupings.clone();
        for Grouping { members, hot, .. } in &mut pools {
            *hot = 2.0 * accesses(members, &set) > accesses(members, members);
        }
        let rest =
            Grouping { hot: true, ..Grouping::new("most used for their size", set, Shape::Own) };
        let all: Vec<Grouping> = pools.iter().cloned().chain(rest.without(&pools)).collect();
        Ok((judge.verdict(&all)?, all))
    };
    let tried: Vec<_> = sets.into_par_iter().map(try_set).collect::<Result<_>>()?;
    let best = tried.into_iter().min_by(|one, other| {
        one.0.learning.slow_accesses.total_cmp(&other.0.learning.slow_accesses)
    });
    if let Some((verdict, groupings)) =
        best.filter(|it| it.0.held_out.slow_accesses < chosen.verdict.held_out.slow_accesses)
    {
        (chosen.verdict, chosen.groupings) = (verdict, groupings);
    }
    Ok(())
}
