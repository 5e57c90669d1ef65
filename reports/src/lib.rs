//! Shows results to people and scripts: text, JSON, and a [`Report`] with charts.
//!
//! Every function returns a string and writes nothing. Names that come from traces or from the
//! user are escaped for the medium.

mod benchmark;
mod catalogue;
mod charts;
mod comparison_tables;
mod findings;
mod json;
mod layout;
mod miss_tables;
mod recommendation;
mod remarks;
mod report;
mod search;
mod table;
mod text;
mod tuning;
mod units;
mod usage;

pub use benchmark::benchmark_text;
pub use catalogue::{RealAllocator, allocators_json, allocators_text};
pub use findings::{findings_json, findings_text};
pub use json::{benchmark_json, comparison_json, info_json, trace_json, tuning_json};
pub use layout::layout_text;
pub use report::{Report, comparison_page};
pub use search::{design_reasons, search_text, staleness_text};
pub use text::{
    bare_design_text, command_line, comparison_text, design_text, heap_size_text, info_text,
    misses_text, trace_text,
};
pub use tuning::Tuning;

/// A trace and its results.
pub type Compared = (heapsmith_trace::Trace, heapsmith_simulator::Comparison);
