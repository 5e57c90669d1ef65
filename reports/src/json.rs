//! Reports for scripts. Fields are only ever added.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use heapsmith_bench::{Benchmark, Difference, Estimate, Figure, Outcome};
use heapsmith_simulator::{
    AllocatorResult, Basis, Comparison, Criterion, MachineResult, Recommendation,
};
use heapsmith_sites::{Distribution, Site, Usage};
use heapsmith_synth::Staleness;
use heapsmith_trace::{Origin, Relative, Summary, Trace};
use heapsmith_tuning::{Ceiling, Gain, Tuning};
use serde::Serialize;
use serde_json::{Value, json};

use crate::comparison::miss_tables::object_accesses;
use crate::comparison::recommendation::{leader_names, reason};
use crate::comparison::remarks::remarks;
use crate::comparison::whole;
use crate::explanation::{self, USUAL_SITES};
use crate::trace::usage::top_sites;
use crate::tuning::{Advice, advice};
use crate::{Compared, benchmark, window_remark};

pub(crate) fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("all keys are strings") + "\n"
}

#[derive(Serialize)]
struct Totals<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    summary: &'a Summary,
    duration_seconds: Option<f64>,
    mostly_bypasses_malloc: bool,
}

fn totals<'a>(origin: &'a Origin, summary: &'a Summary) -> Totals<'a> {
    let (duration_seconds, mostly_bypasses_malloc) =
        (summary.duration_seconds(), summary.mostly_bypasses_malloc());
    Totals { origin, summary, duration_seconds, mostly_bypasses_malloc }
}

/// The output of `info --json`, with the `top` first sites by each measure.
pub fn info_json(trace: &Trace, usage: &Usage, processes: &[Relative], top: usize) -> String {
    #[derive(Serialize)]
    struct Process<'a> {
        trace: Cow<'a, str>,
        #[serde(flatten)]
        totals: Totals<'a>,
    }
    #[derive(Serialize)]
    struct Info<'a> {
        #[serde(flatten)]
        totals: Totals<'a>,
        final_live_bytes: u64,
        processes: Vec<Process<'a>>,
        sizes: &'a Distribution,
        lifetimes: &'a Distribution,
        sites: Vec<&'a Site>,
        warnings: Vec<String>,
    }
    let processes = processes.iter().map(|it| Process {
        trace: it.path.to_string_lossy(),
        totals: totals(&it.origin, &it.summary),
    });
    pretty(&Info {
        totals: totals(trace.origin(), trace.summary()),
        final_live_bytes: usage.final_live_bytes,
        processes: processes.collect(),
        sizes: &usage.sizes,
        lifetimes: &usage.lifetimes,
        sites: top_sites(usage, top),
        warnings: window_remark(trace).into_iter().collect(),
    })
}

/// The output of `compare --json`. `skipped` says why each peer that did not run could not, and
/// `warnings` are those that the console has had.
pub fn comparison_json(compared: &[Compared], skipped: &[String], warnings: &[String]) -> String {
    pretty(&comparison(compared, skipped, warnings, |path| path))
}

/// A result of a window, with null for each figure that would need the whole heap.
fn without_footprints(mut result: Value) -> Value {
    let names = "peak_footprint_bytes mean_footprint_bytes final_footprint_bytes component_peak_bytes lower_bound_bytes \
        unserved_mapping_bytes internal_fragmentation external_fragmentation free_bytes page_faults";
    for name in names.split(' ') {
        result.get_mut(name).map(Value::take);
    }
    result
}

#[derive(Serialize)]
struct Choice {
    trace: String,
    goal: Criterion,
    basis: Basis,
    allocator: Option<String>,
    tied: Vec<String>,
    reason: String,
}

fn choice(
    trace: &Path,
    found: &Recommendation,
    summary: &Summary,
    comparison: &Comparison,
) -> Choice {
    let tied = found.choice().map_or_else(|| leader_names(found), |_| Vec::new());
    Choice {
        trace: trace.to_string_lossy().into(),
        goal: found.criterion,
        basis: found.basis,
        allocator: found.choice().map(|result| result.allocator.clone()),
        tied: tied.into_iter().map(String::from).collect(),
        reason: reason(found, summary, comparison),
    }
}

/// For a trace that has workers.
fn whole_program(compared: &Compared, shown: fn(&Path) -> &Path) -> Option<Value> {
    let (whole, lead) = (
        compared.1.whole_program(&compared.0).filter(|it| !it.is_of_window)?,
        shown(compared.0.path()),
    );
    let figures = |comparison: &Comparison| -> Vec<Value> {
        let real = comparison.results.iter().filter(|result| result.basis == Basis::Measured);
        real.map(|result| {
            json!({
                "allocator": result.allocator,
                "failure": result.failure,
                "ns_per_call": result.latency_ns.as_ref().map(|latency| latency.mean),
                "peak_footprint_bytes": result.peak_footprint_bytes,
                "mean_footprint_bytes": result.mean_footprint_bytes,
            })
        })
        .collect()
    };
    let replayed = whole::replayed(compared).map(|(trace, comparison)| {
        json!({
            "trace": shown(trace.path()).to_string_lossy(),
            "processes": trace.share().processes,
            "share_of_calls": trace.share().calls,
            "results": figures(comparison),
        })
    });
    let found = whole.recommendations_for_whole();
    let choices = found.iter().map(|it| choice(lead, it, &Summary::default(), &whole));
    Some(json!({
        "trace": lead.to_string_lossy(),
        "calls": compared.0.share().program_calls,
        "results": figures(&whole),
        "recommendations": choices.collect::<Vec<_>>(),
        "replayed": replayed.collect::<Vec<_>>(),
    }))
}

/// `shown` gives the name for a trace's path.
fn comparison<'a>(
    compared: &'a [Compared],
    skipped: &'a [String],
    warnings: &[String],
    shown: fn(&Path) -> &Path,
) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct Row<'a> {
        trace: Cow<'a, str>,
        peak_live_bytes: u64,
        #[serde(flatten)]
        result: AllocatorResult,
        #[serde(flatten)]
        on: Option<&'a MachineResult>,
        #[serde(skip_serializing_if = "Option::is_none")]
        object_accesses: Option<&'static str>,
    }
    #[derive(Serialize)]
    struct Output<'a> {
        results: Vec<Shown<'a>>,
        recommendations: Vec<Choice>,
        recordings: Vec<Value>,
        skipped: &'a [String],
        warnings: Vec<String>,
    }
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Shown<'a> {
        Whole(Box<Row<'a>>),
        OfWindow(Value),
    }
    let (mut results, mut choices) = (Vec::new(), Vec::new());
    for (trace, comparison) in compared {
        let found = comparison.recommendations(trace.summary());
        choices.extend(
            found.iter().map(|it| choice(shown(trace.path()), it, trace.summary(), comparison)),
        );
        let machines = comparison.results.first().map_or(0, |result| result.machines.len());
        for index in 0..machines.max(1) {
            for original in &comparison.results {
                let (mut result, on) = (original.clone(), original.machines.get(index));
                if let Some(on) = on {
                    (result.misses, result.latency_ns) = (Some(on.misses), on.latency_ns.clone());
                }
                let row = Row {
                    trace: shown(trace.path()).to_string_lossy(),
                    peak_live_bytes: trace.summary().peak_live_bytes,
                    object_accesses: result.misses.map(|_| object_accesses(trace.summary())),
                    result,
                    on,
                };
                results.push(match comparison.is_of_window {
                    true => Shown::OfWindow(without_footprints(json!(row))),
                    false => Shown::Whole(row.into()),
                });
            }
        }
    }
    let recordings = compared.iter().filter_map(|one| whole_program(one, shown)).collect();
    let own = compared.iter().flat_map(|(trace, comparison)| remarks(trace, comparison));
    let warnings = warnings.iter().cloned().chain(own).collect();
    Output { results, recommendations: choices, recordings, skipped, warnings }
}

/// The output of `bench --json`, with `skipped` and `warnings` as for [`comparison_json`].
pub fn benchmark_json(benchmark: &Benchmark, skipped: &[String], warnings: &[String]) -> String {
    pretty(&measurements(benchmark, skipped, warnings))
}

fn measurements<'a>(
    benchmark: &'a Benchmark,
    skipped: &'a [String],
    warnings: &[String],
) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct Measured<'a> {
        #[serde(flatten)]
        estimate: Option<Estimate>,
        #[serde(flatten)]
        difference: Option<Difference>,
        samples: &'a [f64],
    }
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        outcome: &'a Outcome,
        #[serde(flatten)]
        figures: BTreeMap<Figure, Measured<'a>>,
    }
    #[derive(Serialize)]
    struct Output<'a> {
        #[serde(flatten)]
        benchmark: &'a Benchmark,
        rounds_to_settle: Option<usize>,
        results: Vec<Row<'a>>,
        skipped: &'a [String],
        warnings: Vec<String>,
    }
    let row = |(index, outcome): (usize, &'a Outcome)| {
        let measured = |figure: Figure| Measured {
            estimate: outcome.estimate(figure),
            difference: benchmark
                .difference(outcome, &benchmark.results[0], figure)
                .filter(|_| index > 0),
            samples: outcome.samples(figure),
        };
        Row { outcome, figures: benchmark.figures().map(|it| (it, measured(it))).collect() }
    };
    let results = benchmark.results.iter().enumerate().map(row).collect();
    let warnings = [warnings, &benchmark::warnings(benchmark)].concat();
    Output { benchmark, rounds_to_settle: benchmark.rounds_to_settle(), results, skipped, warnings }
}

/// The output of `tune --json`.
pub fn tuning_json(tuning: &Tuning, warnings: &[String]) -> String {
    #[derive(Serialize)]
    struct Output<'a, Bench, Compare, Explain> {
        verdict: Advice,
        warnings: &'a [String],
        held_out: bool,
        ceiling: Option<Ceiling>,
        race: &'a [Gain],
        bench: Bench,
        compare: Compare,
        explain: Option<Explain>,
    }
    let (trace, found) = (&tuning.compared.0, tuning.compared.1.explanation.as_ref());
    pretty(&Output {
        verdict: advice(tuning),
        warnings,
        explain: found.map(|found| explanation::fields(trace, found, USUAL_SITES, &[])),
        held_out: tuning.is_held_out,
        ceiling: tuning.ceiling,
        race: &tuning.gains,
        bench: measurements(&tuning.benchmark, &tuning.skipped, &[]),
        compare: comparison(std::slice::from_ref(&tuning.compared), &tuning.skipped, &[], |path| {
            path.file_name().map_or(path, Path::new)
        }),
    })
}

/// The output of `check --json`.
pub fn staleness_json(found: Staleness, is_stale: bool, warnings: &[String]) -> String {
    pretty(&json!({
        "warnings": warnings,
        "stale": is_stale,
        "over_limit": found.is_over_limit,
        "idle_groups": found.idle_groups,
        "foreign_traces": found.foreign_traces,
        "time_ratio": found.time_ratio,
        "memory_ratio": found.memory_ratio,
        "estimated_ns_per_call": found.estimate.ns_per_call,
        "estimated_peak_bytes": found.estimate.peak_bytes,
        "estimated_mean_bytes": found.estimate.mean_bytes,
    }))
}
