//! One interleaved `compare` of a held-out trace, on the generated allocators and all peers.

use anyhow::Result;
use heapsmith_simulator::Contender;
use heapsmith_trace::Trace;
use serde::Deserialize;

use crate::cells::MIB;
use crate::commands::{argument_for, compare};
use crate::generated::{BALANCED, Generated, Generator, Variant};
use crate::peers::MIMALLOC_2;
use crate::workloads::{Recorded, Workload};

const ROUNDS: &str = "7";
const VARIANTS: [Variant; 4] = [
    BALANCED,
    ("speed", &["--goal", "speed"]),
    ("memory", &["--goal", "memory"]),
    ("hardened", &["--goal", "balanced", "--harden"]),
];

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
    mean: f64,
    /// Absent if it is finer than the clock.
    pub p99_9: Option<f64>,
    pub round_means: Vec<f64>,
}

impl Figures {
    pub fn nanoseconds(&self) -> f64 {
        self.latency_ns.mean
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
    pub fn run(
        recorded: &Recorded,
        peers: &[Contender],
        generator: &mut Generator,
    ) -> Result<Self> {
        let workload = recorded.workload;
        let (mut contenders, mut synth_seconds) = (Vec::new(), 0.0_f64);
        for variant in VARIANTS {
            let generated = generator.get(recorded, variant)?;
            synth_seconds = synth_seconds.max(generated.seconds);
            contenders.push(generated.contender()?);
        }
        let untrained = generator.get(&workload.stranger().record()?, BALANCED)?;
        contenders.push(Generated { name: "untrained", ..untrained }.contender()?);
        contenders.extend_from_slice(peers);
        let mut arguments: Vec<String> =
            contenders.iter().map(argument_for).collect::<Result<_>>()?;
        arguments.push("tlsf".into());

        let results = compare(&recorded.held_out(), &arguments, &["--rounds", ROUNDS])?;
        let names = contenders.iter().map(Contender::name).chain(["tlsf"]);
        let results = (names.zip(&results)).map(|(name, result)| {
            Ok(Figures { name: name.into(), ..Figures::deserialize(result)? })
        });
        let mut results = results.collect::<Result<Vec<_>>>()?.into_iter();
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
