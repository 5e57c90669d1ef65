//! Adds up what a run would cost on a machine.

use crate::machine::{Machine, page_fault};
use crate::{AllocatorResult, Basis};

/// Completes the result on each of the `machines`, once footprint and latency are known.
pub(crate) fn add_cycles(result: &mut AllocatorResult, machines: &[&Machine], calls: u64) {
    for (on, machine) in result.machines.iter_mut().zip(machines) {
        let (machine, costs) = (&machine.specification, machine.specification.costs());
        let (page, fault) = page_fault(costs.page_fault.unwrap_or(0), on.huge_pages);
        on.page_faults = costs.page_fault.map_or(0, |_| result.peak_footprint_bytes.div_ceil(page));
        if result.basis == Basis::Measured || result.failure.is_some() {
            on.latency_ns = result.latency_ns.clone();
        }
        let mean_ns =
            on.latency_ns.as_ref().map(|latency| latency.mean).or((calls == 0).then_some(0.0));
        on.estimated_cycles = mean_ns.map(|mean_ns| {
            let system = on.page_faults as f64 * fault as f64
                + on.system_calls.unwrap_or(0) as f64 * f64::from(costs.system_call);
            let allocator = mean_ns * calls as f64 * machine.gigahertz;
            (on.accesses as f64 + on.stall_cycles as f64 + system + allocator) as u64
        });
    }
    if let Some(first) = result.machines.first() {
        (result.misses, result.latency_ns) = (Some(first.misses), first.latency_ns.clone());
    }
}
