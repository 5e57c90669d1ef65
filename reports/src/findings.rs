//! Our results beside the papers'.

use comfy_table::presets;
use heapsmith_papers::{Experiment, Finding};
use serde::Serialize;

use crate::json::pretty;

/// One experiment's part of the output of `reproduce`.
pub fn findings_text(experiment: Experiment, findings: &[Finding]) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(["", "paper", "ours, simulated", ""]);
    table.add_rows(findings.iter().map(|finding| {
        let verdict = finding.agrees.map_or("", |agrees| if agrees { "agrees" } else { "differs" });
        [&finding.what, &finding.paper, &finding.ours, verdict]
    }));
    for column in table.column_iter_mut() {
        column.set_padding((2, 0));
    }
    format!("{experiment} ({})\n{}\n\n", experiment.source(), table.trim_fmt())
}

/// The output of `reproduce --json`.
pub fn findings_json(experiments: &[(Experiment, Vec<Finding>)]) -> String {
    #[derive(Serialize)]
    struct Row<'a> {
        experiment: String,
        source: &'static str,
        #[serde(flatten)]
        finding: &'a Finding,
    }
    #[derive(Serialize)]
    struct Output<'a> {
        findings: Vec<Row<'a>>,
    }
    let rows = experiments.iter().flat_map(|(experiment, findings)| {
        findings.iter().map(|finding| Row {
            experiment: experiment.to_string(),
            source: experiment.source(),
            finding,
        })
    });
    pretty(&Output { findings: rows.collect() })
}
