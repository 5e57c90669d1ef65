//! The published results that the models are held to. `docs/results/papers.md` explains the differences.

mod eftime;
mod inserts;
mod lefeuvre;
mod lindbuechl;
mod memcached;
mod ramfs;
mod tian;

use anyhow::Result;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator, VariantNames};

pub use self::inserts::insert_rows;
pub use self::memcached::load_memcached;
use crate::{Finding, Lab};

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;
const GIB: f64 = KIB * MIB;

/// A group of findings from the same traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Experiment {
    /// Memory and malloc's cost under SQLite.
    Sqlite,
    /// Memory under Redis. Records `redis-server`, with `redis-benchmark`.
    Redis,
    /// Start-up against heap size.
    StartUp,
    /// Memory for many blocks of one size.
    Fill,
    /// TLB misses and memory tiers. Records `memcached` under DynamoRIO.
    Memcached,
    /// Page-aligned requests in three patterns.
    Patterns,
    /// The L4 kernel's list and bitmap.
    L4,
}

impl Experiment {
    /// In the order of the papers.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter()
    }

    /// Where the paper's figures are.
    pub fn source(self) -> &'static str {
        match self {
            Self::Sqlite => "Lefeuvre, Tables 5.8 and A.2, section 5.4.1",
            Self::Redis => "Lefeuvre, Table 5.9",
            Self::StartUp => "Lefeuvre, Table 5.4",
            Self::Fill => "Tian, Table 3",
            Self::Memcached => "Tian, sections 5.2 and 5.3.3",
            Self::Patterns => "Lindbüchl, sections 6.3.2 and 6.3.3",
            Self::L4 => "Eftime, sections 6.1 and 7.2",
        }
    }

    /// Leaves its traces in the lab's folder.
    pub fn run(self, lab: &Lab) -> Result<Vec<Finding>> {
        match self {
            Self::Sqlite => lefeuvre::sqlite(lab),
            Self::Redis => lefeuvre::redis(lab),
            Self::StartUp => lefeuvre::start_up(),
            Self::Fill => tian::fill(lab),
            Self::Memcached => tian::memcached(lab),
            Self::Patterns => lindbuechl::patterns(lab),
            Self::L4 => eftime::l4(lab),
        }
    }
}
