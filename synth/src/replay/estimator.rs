//! The search's estimator: the allocator's own code, with its tables as variables, replayed for Linux on
//! a simulated kernel. The same design and trace always give the same estimate.

use std::process::Command;

use anyhow::Result;
use heapsmith_choice::weighed_bytes;
use heapsmith_trace::Share;

use crate::emit::compiler::{Built, HOST, compile};
use crate::emit::rows::{MAX_STREAMS, MIXED_SPAN_KIB, MOST_MIXED_STEPS};
use crate::emit::target::{PAGE_CLASSES, process_core};
use crate::replay::calls::{Calls, INPUT_AND_OUTPUT, MAIN, Totals, setting};
use crate::replay::placements::Placements;
use crate::replay::{freestanding, heap_size};
use crate::{Design, Target, emit};

/// Nanoseconds for each thing that the allocator counts. They are rough figures from one
/// virtual machine, and only rank designs.
const COSTS: [(&str, f64); 16] = [
    ("allocations", 3.5),
    ("frees", 3.5),
    ("refills", 15.0),
    ("flushes", 15.0),
    ("blocks_moved", 1.5),
    ("blocks_cut", 2.0),
    ("holes_entered", 8.0),
    ("spans_made", 20.0),
    ("heap_calls", 28.0),
    ("locks", 8.0),
    ("handovers", 150.0),
    ("blocks_walked", 30.0),
    ("inbox_trips", 150.0),
    ("shootdowns", 3000.0),
    ("bytes_copied", 0.04),
    ("system_calls", 600.0),
];
/// The same for what only `c/replay/estimator/backend.h` counts.
const MACHINE_COSTS: [(&str, f64); 6] = [
    ("faults", 1500.0),
    ("huge_faults", 90_000.0),
    ("populated_pages", 1100.0),
    ("released_pages", 250.0),
    ("l1_misses", 1.0),
    ("l2_misses", 6.0),
];

/// What an allocator takes on some traces.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// Page faults included. With several traces, the geometric mean, in which each program counts
    /// equally and each of its processes by its calls.
    pub ns_per_call: f64,
    /// Resident memory of a process, or off Linux the heap that it must be given. With several traces, the most.
    pub peak_bytes: u64,
    /// The same over time. With several traces, each program counts equally and each of its processes
    /// by how long it ran. Off Linux, the heap and the design's tables.
    pub mean_bytes: u64,
}

impl Cost {
    pub(crate) fn over(each: &[(Self, Share)]) -> Self {
        let mean = |figure: fn(&Self) -> f64, weight: fn(&Share) -> f64| {
            let sum: f64 = each.iter().map(|(cost, share)| figure(cost) * weight(share)).sum();
            sum / each.iter().map(|(_, share)| weight(share)).sum::<f64>()
        };
        Self {
            ns_per_call: mean(
                |cost| cost.ns_per_call.max(f64::MIN_POSITIVE).ln(),
                |share| share.calls,
            )
            .exp(),
            peak_bytes: each.iter().map(|(cost, _)| cost.peak_bytes).max().unwrap_or(0),
            mean_bytes: mean(|cost| cost.mean_bytes as f64, |share| share.time).round() as u64,
        }
    }

    /// The peak and the mean as one figure.
    pub fn weighed_bytes(&self) -> f64 {
        weighed_bytes(self.peak_bytes as f64, self.mean_bytes as f64)
    }
}

pub(crate) struct Estimator {
    program: Built,
    target: Target,
}

fn linux_parts(like: &Design) -> (Vec<&'static str>, Vec<String>) {
    let blocks = [
        &[include_str!("../../c/replay/estimator/design.h")][..],
        &emit::REPLAYED,
        &[include_str!("../../c/replay/estimator/kernel.h")],
        &process_core(Target::Linux),
        &[include_str!("../../c/replay/estimator/backend.h")],
    ];
    let fixed = vec![
        format!("-DDIRECT_BYTES={}", like.direct_kib << 10),
        format!("-DARENA_COUNT={}", like.arenas),
        format!("-DSTREAM_COUNT={MAX_STREAMS}"),
        format!("-DMIXED_SPAN_KIB={MIXED_SPAN_KIB}"),
        format!("-DMOST_MIXED_STEPS={MOST_MIXED_STEPS}"),
        "-DHEAPSMITH_NO_OVERRIDE".to_owned(),
    ];
    (blocks.concat(), fixed)
}

fn freestanding_parts() -> (Vec<&'static str>, Vec<String>) {
    let layers = Target::Freestanding.blocks().layers;
    let fixed = vec![
        format!("-DPAGE_CLASS_COUNT={PAGE_CLASSES}"),
        "-DHAS_HOT_GROUPS=false".to_owned(),
        "-DESTIMATOR".to_owned(),
        "-D_DEFAULT_SOURCE".to_owned(),
    ];
    ([&emit::REPLAYED[..], &layers, &[freestanding::BACKEND]].concat(), fixed)
}

impl Estimator {
    /// For designs that share with `like` what `c/replay/variables.h` does not vary.
    pub fn compile(like: &Design, target: Target) -> Result<Self> {
        let (own, mut fixed) =
            if target.is_hosted() { linux_parts(like) } else { freestanding_parts() };
        let variables = include_str!("../../c/replay/variables.h");
        let blocks = [&target.blocks().prelude[..], &INPUT_AND_OUTPUT, &[variables], &own, &[MAIN]];
        fixed.push(format!("-DCLASS_STEP={}", like.alignment));
        fixed.push(format!("-DHARDENED={}", like.hardened));
        let (source, flags) =
            (emit::join(blocks.concat()), Vec::from_iter(fixed.iter().map(String::as_str)));
        let program = compile(HOST, &[("estimator.c", &source)], &flags, &["-pthread"])?;
        Ok(Self { program, target })
    }

    fn command(&self, design: &Design, calls: &Calls, classes: &[u8]) -> Result<Command> {
        let mut program = calls.command(&self.program, classes);
        let variables = emit::variables(design, self.target)?;
        program.args(variables.iter().map(|(name, numbers)| setting(name, numbers)));
        if !self.target.is_hosted() {
            program.args(freestanding::regions(freestanding::roomy_bytes(calls.trace), 0));
        }
        Ok(program)
    }

    fn counts(&self, design: &Design, calls: &Calls) -> Result<Totals> {
        calls.totals(&mut self.command(design, calls, &[])?)
    }

    /// It leaves the design's groups out.
    pub fn estimate(&self, design: &Design, traces: &[Calls]) -> Result<Cost> {
        let estimate = |calls: &Calls| {
            let counts = self.counts(design, calls)?;
            let cost = match self.target {
                Target::Linux => cost(&counts, calls),
                // A guest holds its RAM all the time. Its paging is taken to be Linux's.
                Target::ElfLoader => {
                    Cost { mean_bytes: counts["peak_bytes"], ..cost(&counts, calls) }
                }
                _ => freestanding_cost(design, &counts, calls)?,
            };
            Ok((cost, calls.trace.share()))
        };
        Ok(Cost::over(&traces.iter().map(estimate).collect::<Result<Vec<_>>>()?))
    }

    /// `classes` are as for [`place`](Self::place).
    pub fn final_bytes(&self, design: &Design, calls: &Calls, classes: &[u8]) -> Result<u64> {
        Ok(calls.totals(&mut self.command(design, calls, classes)?)?["final_bytes"])
    }

    /// Whether partly used spans waste much of the heap, on average or at the end.
    pub fn is_fragmented(&self, design: &Design, calls: &Calls) -> Result<bool> {
        const LEAST_BYTES: u64 = 1 << 20;
        const LEAST_SHARE: u64 = 8;
        let counts = self.counts(design, calls)?;
        Ok(counts["loose_bytes"] > LEAST_BYTES.max(counts["mean_bytes"] / LEAST_SHARE))
    }

    /// With the class of each of the calls' contexts; 0 for the usual one.
    pub fn place(
        &self,
        design: &Design,
        calls: &Calls,
        classes: &[u8],
    ) -> Result<(Placements, Cost)> {
        let (mut placements, counts) =
            Placements::of(calls, &mut self.command(design, calls, classes)?)?;
        let cost = cost(&counts, calls);
        placements.mean_and_final_bytes = Some((cost.mean_bytes, counts["final_bytes"]));
        Ok((placements, cost))
    }
}

fn ns_per_call(costs: &[(&str, f64)], counts: &Totals, calls: &Calls) -> f64 {
    let ns: f64 = costs.iter().map(|&(name, ns)| counts[name] as f64 * ns).sum();
    ns / calls.trace.summary().calls().max(1) as f64
}

fn cost(counts: &Totals, calls: &Calls) -> Cost {
    Cost {
        ns_per_call: ns_per_call(&[&COSTS[..], &MACHINE_COSTS].concat(), counts, calls),
        peak_bytes: counts["peak_bytes"],
        mean_bytes: counts["mean_bytes"],
    }
}

/// A heap that is handed over is held all the time, and so are the tables in the image.
fn freestanding_cost(design: &Design, counts: &Totals, calls: &Calls) -> Result<Cost> {
    let heap_bytes = heap_size::with_map(design, counts.get("extent_bytes").copied(), calls.trace)?;
    Ok(Cost {
        ns_per_call: ns_per_call(&COSTS, counts, calls),
        peak_bytes: heap_bytes.next_multiple_of(heap_size::STEP),
        mean_bytes: heap_bytes + emit::table_bytes(design),
    })
}

#[cfg(test)]
mod tests {
    use heapsmith_trace::{Origin, Request, ThreadId, Trace, TraceWriter};
    use rand::prelude::*;

    use super::*;
    use crate::emit::files::{HEADER_FILE, SOURCE_FILE};
    use crate::search::recipe::Recipe;
    use crate::{Choice, Goal, Profile};

    /// It grows past a segment and shrinks again, with every kind of call, on three threads that
    /// end now and then. Its pauses are long enough for decay.
    fn write_varied_trace(path: &std::path::Path, random: &mut StdRng) {
        let (mut writer, mut live) =
            (TraceWriter::create(path, &Origin::default()).unwrap(), Vec::new());
        for step in 0..60_000 {
            let size = random.random::<u64>()
                >> random.random_range(if step % 50 == 0 { 42..64 } else { 50..64 });
            let thread = ThreadId([0, 1, 0, 0, 2, 0][step / 100 % 6]);
            if step % 600 == 0 && step > 0 {
                writer.reach_time(step as u64 * if step < 30_000 { 10 } else { 100 }).unwrap();
                writer.end_thread(ThreadId(random.random_range(1..3))).unwrap();
            }
            let index = random.random_range(0..live.len().max(1));
            match random.random_range(0..10) {
                _ if live.is_empty() => {}
                0 => writer.reallocate(thread, live[index], size + 1).unwrap(),
                choice if choice < 3 || step > 40_000 => {
                    writer.free(thread, live.swap_remove(index)).unwrap()
                }
                _ => {}
            }
            let mut request = Request::plain(size);
            request.align_log2 = if step % 9 == 0 { random.random_range(3..14) } else { 0 };
            live.extend((step % 2 == 0).then(|| writer.allocate(thread, request).unwrap()));
        }
        writer.finish().unwrap();
    }

    #[test]
    fn it_returns_the_addresses_of_the_generated_c() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(7));
        write_varied_trace(&folder.path().join("t.hst"), &mut random);
        let traces = [Trace::open(&folder.path().join("t.hst")).unwrap()];
        let (calls, mut checksums) = (Calls::of(&traces[0]).unwrap(), Vec::new());
        for (goal, alignment) in [(Goal::Balanced, 16), (Goal::Speed, 8), (Goal::Memory, 16)] {
            let recipe = (0..20)
                .fold(Recipe::usual(goal, Target::Linux), |recipe, _| recipe.mutated(&mut random));
            let [_, profile] = Profile::of_start_and_whole(&traces, alignment).unwrap();
            // A real sweeper would not keep to the trace's order.
            let design = Design {
                hardened: goal == Goal::Memory,
                sweeper: false,
                ..Design::from_recipe(&profile, &recipe)
                    .with(&Choice::ALL[..2 * usize::from(goal != Goal::Speed)])
            };
            let files = [
                (SOURCE_FILE, &*emit::source(&design, Target::Linux).unwrap()),
                (HEADER_FILE, Target::Linux.blocks().header),
                ("call.h", INPUT_AND_OUTPUT[0]),
                ("input.h", INPUT_AND_OUTPUT[1]),
                ("checksum.c", include_str!("../../tests/c/checksum.c")),
            ];
            let real = compile(HOST, &files, &["-DHEAPSMITH_NO_OVERRIDE"], &["-pthread"]).unwrap();
            let expected = calls.totals(&mut calls.command(&real, &[])).unwrap();
            let estimator = Estimator::compile(&design, Target::Linux).unwrap();
            let counts = estimator.counts(&design, &calls).unwrap();
            assert_eq!(counts["checksum"], expected["checksum"], "{goal:?}");
            assert!(counts["peak_bytes"] > 32 << 20 && counts["released_pages"] > 0, "{counts:?}");
            assert_eq!(counts, estimator.counts(&design, &calls).unwrap());
            checksums.push(counts["checksum"]);
        }
        assert!(checksums[0] != checksums[1] && checksums[1] != checksums[2]);
    }
}
