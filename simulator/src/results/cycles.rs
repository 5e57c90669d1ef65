//! Adds up what a run would cost on a machine.

use heapsmith_choice::Spread;

use crate::machine::{Machine, page_fault};
use crate::{AllocatorResult, Basis};

/// A real allocator's addresses differ from run to run, and its stalls with them by about this share.
const STALL_NOISE: f64 = 0.1;
/// So that two estimates that are within the model's median error of each other tie.
const MODEL_ERROR: f64 = 0.015;

/// Completes the result on each of the `machines`, once footprint and latency are known.
pub(crate) fn add_cycles(result: &mut AllocatorResult, machines: &[&Machine], calls: u64) {
    for (on, machine) in result.machines.iter_mut().zip(machines) {
        let (machine, costs) = (&machine.specification, machine.specification.costs());
        let (page, fault) = page_fault(costs.page_fault.unwrap_or(0), on.huge_pages);
        on.page_faults = costs.page_fault.map_or(0, |_| result.peak_footprint_bytes.div_ceil(page));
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
        let system = on.page_faults as f64 * fault as f64
            + on.system_calls.unwrap_or(0) as f64 * f64::from(costs.system_call);
        let with_calls_of = |ns: f64| {
            accesses as f64 + stalls as f64 + system + ns * calls as f64 * machine.gigahertz
        };
        let noise = match result.footprint_noise_bytes {
            0 => 0.0,
            bytes => {
                STALL_NOISE * stalls as f64
                    + MODEL_ERROR * with_calls_of(mean_ns)
                    + (bytes.div_ceil(page) * fault) as f64
            }
        };
        on.estimated_cycles = Some(with_calls_of(mean_ns) as u64);
        on.cycles_spread = Some(Spread {
            low: with_calls_of(spread.low) - noise,
            high: with_calls_of(spread.high) + noise,
        });
    }
    if let Some(first) = result.machines.first() {
        (result.misses, result.latency_ns) = (Some(first.misses), first.latency_ns.clone());
    }
}
