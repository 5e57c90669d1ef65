//! The report of `tune` on a guest.

use anyhow::Result;
use heapsmith_tracer::Clock;
use heapsmith_tuning::{GuestFigure, GuestOutcome, GuestTuning};

use super::{Block, Chart, Report, classes_table, heading, method};
use crate::charts::{Bars, bars, colour_of};
use crate::design::layout_text;
use crate::guest::{build_line, findings, headline, table};
use crate::{command_line, design_text};

fn chart(tuning: &GuestTuning) -> Result<Chart> {
    let outcomes = [&tuning.current, &tuning.generated];
    let panel = |unit, value: &dyn Fn(&GuestOutcome) -> Option<u64>| {
        let row =
            |it: &GuestOutcome| Some((it.allocator.into(), colour_of(it.allocator), value(it)?));
        Bars { headings: ["allocator", unit], rows: outcomes.into_iter().filter_map(row).collect() }
    };
    let (unit, scale) = match tuning.clock {
        Clock::Instructions => ("workload, 1,000 instructions", 1e-3),
        Clock::Seconds => ("workload, ms", 1e3),
    };
    let workload =
        |it: &GuestOutcome| Some((scale * it.estimate(GuestFigure::Workload)?.mean).round() as u64);
    let svg = bars(&[panel("least RAM, KiB", &|it| it.least_ram_kib), panel(unit, &workload)])?;
    Ok(Chart {
        name: "guest",
        caption: "From real boots of both images. Less is better.".into(),
        svg,
    })
}

fn facts(tuning: &GuestTuning) -> impl Iterator<Item = String> {
    let words = Vec::from_iter(tuning.qemu.iter().map(|word| word.display().to_string()));
    let (check, metric) = (&tuning.check, tuning.metric.as_ref());
    let facts = [
        Some(format!("Command: {}", command_line(&words))),
        Some(format!("Built by: {}", tuning.build)),
        check.drive.as_ref().map(|it| format!("Driven by: {}", it.client)),
        check.expect.as_ref().map(|it| format!("Each boot had to print: {it}")),
        metric.map(|it| format!("The metric is the last match of: {}", it.as_str())),
        Some("Measured: both images, in shuffled rounds. The boot is from the image's entry to main.".into()),
        Some(format!("The least RAM is from a bisection, with --boots {}.", check.boots)),
    ];
    facts.into_iter().flatten()
}

impl Report {
    /// For `tune` on a guest.
    pub fn of_guest_tuning(tuning: &GuestTuning) -> Result<Self> {
        let (synthesis, design) = (&tuning.synthesis, &tuning.synthesis.design);
        let mut blocks =
            vec![heading("Verdict"), Block::Lead(headline(tuning)), Block::List(findings(tuning))];
        if let Some((what, line)) = build_line(tuning) {
            blocks.extend([Block::Text(what.into()), Block::Code(line)]);
        }
        blocks.extend([
            heading("The boots"),
            Block::Chart(chart(tuning)?),
            Block::Table(table(tuning)),
            heading("The design"),
            Block::Text(format!("It has {}.", design_text(design, synthesis.requirements.target))),
            Block::List(synthesis.selected.iter().flat_map(|it| it.reasons_for(design)).collect()),
        ]);
        blocks.extend(
            synthesis.layout.iter().map(|it| Block::Code(layout_text(it).trim_end().into())),
        );
        blocks.push(Block::LongTable(classes_table(design)));
        blocks.extend(method(facts(tuning)));
        let name = tuning.image_path.file_name().unwrap_or_default().display();
        Ok(Self { title: format!("An allocator for {name}"), blocks })
    }
}
