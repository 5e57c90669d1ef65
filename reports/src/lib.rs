//! Shows results to people and scripts: text, JSON, and a [`Report`] with charts.
//!
//! Every function returns a string or bytes, and writes nothing. Names that come from traces or from the
//! user are escaped for the medium.

mod benchmark;
mod catalogue;
mod charts;
mod comparison;
mod design;
mod diff;
mod explanation;
mod findings;
mod format;
mod guest;
mod json;
mod profiles;
mod race;
mod report;
mod trace;
mod tuning;

pub use benchmark::benchmark_text;
pub use catalogue::{RealAllocator, allocators_json, allocators_text};
pub use comparison::{comparison_text, overview_text};
pub use design::search::staleness_text;
pub use design::{design_text, synthesis_text};
pub use diff::{Diff, diff_json, diff_text};
pub use explanation::{explanation_json, explanation_text};
pub use findings::{findings_json, findings_text};
pub use format::text::{command_line, quoted};
pub use guest::{guest_tuning_json, guest_verdict_text};
pub use json::{benchmark_json, comparison_json, info_json, staleness_json, tuning_json};
pub use profiles::{Weight, folded, perfetto, pprof};
pub use race::ceiling_text;
pub use report::Report;
pub use trace::{info_text, window_remark};
pub use tuning::verdict_text;

/// A trace and its results.
pub type Compared = (heapsmith_trace::Trace, heapsmith_simulator::Comparison);
