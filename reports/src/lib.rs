//! Shows results to people and scripts: text, JSON, and an HTML page with charts.
//!
//! Every function returns a string and writes nothing. Names that come from traces or from the
//! user are escaped for the medium.

mod catalogue;
mod charts;
mod findings;
mod html;
mod json;
mod layout;
mod miss_tables;
mod recommendation;
mod remarks;
mod search;
mod table;
mod text;
mod units;
mod usage;

pub use catalogue::{RealAllocator, allocators_json, allocators_text};
pub use findings::{findings_json, findings_text};
pub use html::comparison_page;
pub use json::{comparison_json, info_json, trace_json};
pub use layout::layout_text;
pub use search::{search_text, staleness_text};
pub use text::{
    bare_design_text, command_line, comparison_text, design_text, heap_size_text, info_text,
    trace_text,
};

/// A trace and its results.
pub type Compared = (heapsmith_trace::Trace, heapsmith_simulator::Comparison);
