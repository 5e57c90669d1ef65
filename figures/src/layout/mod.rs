//! What groups gain, on an input that they were not made from.

pub mod halo;
pub mod misses;
pub mod tiers;
pub mod times;

use crate::generated::Variant;
use crate::workloads::Workload;

pub const WORKLOADS: [Workload; 12] = [
    Workload::Sqlite,
    Workload::Redis,
    Workload::CPython,
    Workload::Xmllint,
    Workload::Xalan,
    Workload::Lua,
    Workload::Jq,
    Workload::Gawk,
    Workload::Povray,
    Workload::Dot,
    Workload::Cppcheck,
    Workload::Uncrustify,
];

// With no timing, these two differ in nothing but the groups.
const PLAIN: Variant = ("plain", &["--no-timing", "--no-groups"]);
const GROUPED: Variant = ("grouped", &["--no-timing", "--groups"]);
