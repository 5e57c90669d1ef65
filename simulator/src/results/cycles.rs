//! Adds up what a run would cost on a machine.

use heapsmith_choice::{ENOUGH_ROUNDS, Spread};

use super::run_time::spread_of;
use crate::machine::{Machine, page_fault};
use crate::{AllocatorResult, Basis};

/// A real allocator's addresses differ from run to run, and its stalls with them by about this share.
const STALL_NOISE: f64 = 0.1;
/// Among a program's own work, calls find the caches and branch predictors colder than in a replay.
const CALLS_IN_A_PROGRAM: f64 = 1.25;

/// Completes the result on each of the `machines`, once footprint and latency are known.
pub(crate) fn add_cycles(result: &mut AllocatorResult, machines: &[&Machine], calls: u64) {
    for (on, machine) in result.machines.iter_mut().zip(machines) {
        let (machine, costs) = (&machine.specification, machine.specification.costs());
        // Huge pages that the machine gives unasked are not among the faults that were counted.
        let counted = result.page_faults.filter(|_| !machine.huge_pages);
        let (page, fault) =
            page_fault(costs.page_fault.unwrap_or(0), on.huge_pages && counted.is_none());
        let faults = counted.unwrap_or(result.peak_footprint_bytes.div_ceil(page));
        on.page_faults = costs.page_fault.map_or(0, |_| faults);
        if result.basis == Basis::Measured || result.failure.is_some() {
            on.latency_ns = result.latency_ns.clone();
        }
        let mean = match &on.latency_ns {
            Some(latency) => Some((latency.mean, latency.mean_spread())),
            None => (calls == 0).then_some((0.0, Spread::exactly(0.0))),
        };
        let (Some((mean_ns, spread)), Some(accesses), Some(stalls)) =
            (mean, on.accesses, on.stall_cycles)
        else {
            continue;
        };
        let timed_faults = on.latency_ns.as_ref().map_or(0, |latency| latency.page_faults);
        let timed_cycles = timed_faults * u64::from(costs.page_fault.unwrap_or(0));
        let system = (on.page_faults * fault).saturating_sub(timed_cycles) as f64
            + on.system_calls.unwrap_or(0) as f64 * f64::from(costs.system_call);
        let is_run_time = result.basis == Basis::Measured && machine.overlap.is_some();
        let calls = calls as f64 * if is_run_time { CALLS_IN_A_PROGRAM } else { 1.0 };
        let with_calls_of =
            |ns: f64| accesses as f64 + stalls as f64 + system + ns * calls * machine.gigahertz;
        let noise = match result.footprint_noise_bytes {
            0 => 0.0,
            bytes => STALL_NOISE * stalls as f64 + (bytes.div_ceil(page) * fault) as f64,
        };
        let cycles = with_calls_of(mean_ns);
        let noisy = Spread {
            low: with_calls_of(spread.low) - noise,
            high: with_calls_of(spread.high) + noise,
        };
        let shows_noise =
            on.latency_ns.as_ref().is_none_or(|it| it.round_means.len() >= ENOUGH_ROUNDS);
        on.estimated_cycles = Some(cycles as u64);
        on.cycles_spread = Some(match (is_run_time, shows_noise) {
            (true, true) => spread_of(Spread::exactly(cycles)),
            (true, false) => spread_of(noisy),
            (false, _) => noisy,
        });
    }
    if let Some(first) = result.machines.first() {
        (result.misses, result.latency_ns) = (Some(first.misses), first.latency_ns.clone());
    }
}
