//! One interleaved `compare` of a held-out trace, on the generated allocators and all peers.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use heapsmith_trace::Trace;
use serde::Deserialize;
use serde_json::Value;

use crate::generated::{Generator, Variant};
use crate::peers::{GLIBC, MIMALLOC_2, Peer};
use crate::support::{HEAPSMITH, MIB, median, output_of};
use crate::workloads::{Recorded, Workload};

const ROUNDS: &str = "7";
const VARIANTS: [Variant; 4] =
    [Variant::Balanced, Variant::Speed, Variant::Memory, Variant::Hardened];

/// One allocator's results.
#[derive(Deserialize)]
pub struct Figures {
    #[serde(skip)]
    pub name: String,
    peak_footprint_bytes: f64,
    lower_bound_bytes: f64,
    pub latency_ns: Latency,
}

#[derive(Deserialize)]
pub struct Latency {
    /// Absent if it is finer than the clock.
    pub p99_9: Option<f64>,
    pub round_means: Vec<f64>,
}

impl Figures {
    pub fn nanoseconds(&self) -> f64 {
        median(&self.latency_ns.round_means)
    }

    pub fn mib(&self) -> f64 {
        self.peak_footprint_bytes / MIB
    }
}

pub struct Comparison {
    pub workload: Workload,
    /// Those of [`VARIANTS`], and then the untrained one.
    pub generated: [Figures; 5],
    pub peers: Vec<Figures>,
    pub tlsf: Figures,
    pub training_calls: u64,
    /// The longest that `synth` took, of all variants.
    pub synth_seconds: f64,
}

impl Comparison {
    pub fn run(recorded: &Recorded, peers: &[Peer], generator: &mut Generator) -> Result<Self> {
        let workload = recorded.workload;
        let preloaded = |library: &Path| format!("lib:{}", library.display());
        let (mut allocators, mut synth_seconds) = (Vec::new(), 0.0_f64);
        for variant in VARIANTS {
            let generated = generator.get(recorded, variant)?;
            synth_seconds = synth_seconds.max(generated.seconds);
            allocators.push((variant.to_string(), preloaded(&generated.library)));
        }
        let untrained = generator.get(&workload.stranger().record()?, Variant::Balanced)?;
        allocators.push(("untrained".to_owned(), preloaded(&untrained.library)));
        allocators.extend(peers.iter().map(|Peer { name, library }| {
            (name.clone(), if name == GLIBC { name.clone() } else { preloaded(library) })
        }));
        allocators.push(("tlsf".to_owned(), "tlsf".to_owned()));

        let mut results = compare(&recorded.held_out(), allocators)?.into_iter();
        let missing = "`compare` has a result for each allocator";
        Ok(Self {
            workload,
            generated: std::array::from_fn(|_| results.next().expect(missing)),
            tlsf: results.next_back().expect(missing),
            peers: results.collect(),
            training_calls: Trace::open(&recorded.training())?.summary().calls(),
            synth_seconds,
        })
    }

    pub fn real(&self) -> impl Iterator<Item = &Figures> {
        self.generated.iter().chain(&self.peers)
    }

    pub fn aligned_live_mib(&self) -> f64 {
        self.generated[0].lower_bound_bytes / MIB
    }

    pub fn peer_with_least(&self, figure: fn(&Figures) -> f64) -> &Figures {
        let least = self.peers.iter().min_by(|one, other| figure(one).total_cmp(&figure(other)));
        least.expect("there are peers")
    }

    pub fn mimalloc_2(&self) -> &Figures {
        self.peers.iter().find(|peer| peer.name == MIMALLOC_2).expect("it is always a peer")
    }
}

/// Each allocator is a name for the tables and one for `compare`.
fn compare(trace: &Path, allocators: Vec<(String, String)>) -> Result<Vec<Figures>> {
    let (names, arguments): (Vec<String>, Vec<String>) = allocators.into_iter().unzip();
    let options = ["compare", "--json", "--rounds", ROUNDS, "--allocators", &arguments.join(",")];
    let json: Value =
        serde_json::from_str(&output_of(Command::new(HEAPSMITH).args(options).arg(trace))?)?;
    let figures = |(index, name): (usize, String)| {
        let result = &json["results"][index];
        if !result["failure"].is_null() {
            bail!("{name} gave up on {trace:?}: {}", result["failure"]);
        }
        Ok(Figures { name, ..Figures::deserialize(result)? })
    };
    names.into_iter().enumerate().map(figures).collect()
}
