//! A report: one list of blocks, which becomes a page and separate files.

mod explanation;
mod figures;
mod guest;
mod html;
mod replay;

use std::collections::HashMap;

use anyhow::Result;
use heapsmith_bench::Benchmark;
use heapsmith_simulator::{Explanation, Machine};
use heapsmith_synth::{Design, Synthesis, Target};
use heapsmith_trace::Trace;
use heapsmith_tuning::Tuning;

use crate::benchmark::{self, command_text};
use crate::design::layout_text;
use crate::format::table::{Cell, Table};
use crate::race::gains_table;
use crate::tuning::advice;
use crate::{Compared, design_text};

/// Results to read at leisure.
pub struct Report {
    title: String,
    blocks: Vec<Block>,
}

enum Block {
    /// It starts a section, which the page's contents list.
    Heading(String),
    Subheading(String),
    /// The one sentence that matters most.
    Lead(String),
    Text(String),
    Code(String),
    List(Vec<String>),
    Table(Table),
    /// One that is shown on request.
    LongTable(Table),
    Chart(Chart),
}

struct Chart {
    /// For its file.
    name: &'static str,
    caption: String,
    svg: String,
}

fn heading(text: &str) -> Block {
    Block::Heading(text.into())
}

fn whole_program(benchmark: &Benchmark) -> Result<Vec<Block>> {
    let mut blocks = vec![heading("The whole program")];
    blocks.extend(figures::whole_program(benchmark)?.map(Block::Chart));
    blocks.extend(benchmark::tables(benchmark).into_iter().map(Block::Table));
    blocks.extend(benchmark::remarks(benchmark).into_iter().map(Block::Text));
    Ok(blocks)
}

fn classes_table(design: &Design) -> Table {
    let row = |class: &heapsmith_synth::SizeClass| {
        let figures = [
            class.bytes.into(),
            class.from.into(),
            class.span_kib.into(),
            class.cached_blocks.into(),
        ];
        figures.map(Cell::count).into()
    };
    Table {
        name: "classes",
        title: "Size classes".into(),
        header: ["block, bytes", "serves from, bytes", "span, KiB", "cached blocks"]
            .map(String::from)
            .into(),
        rows: design.classes.iter().map(row).collect(),
        note: "design.toml has the whole design, and can be edited.",
    }
}

/// The last section. `facts` come before those of the machine.
fn method(facts: impl IntoIterator<Item = String>) -> [Block; 2] {
    let own = [
        format!("Machine: {}.", Machine::host_text()),
        format!("Made by heapsmith {}.", env!("CARGO_PKG_VERSION")),
    ];
    [heading("Method"), Block::List(facts.into_iter().chain(own).collect())]
}

fn benchmark_facts(benchmark: &Benchmark) -> impl Iterator<Item = String> {
    let metric =
        benchmark.metric.as_ref().map(|it| format!("The metric is the last match of: {it}"));
    let facts = [
        format!("Command: {}", command_text(benchmark)),
        "Measured: all figures of the whole program, from real runs in shuffled rounds after a warm-up.".into(),
    ];
    facts.into_iter().chain(metric)
}

impl Report {
    /// For `compare`. It reads the traces again, for their sites.
    pub fn of_comparisons(compared: &[Compared]) -> Result<Self> {
        let mut blocks = Vec::new();
        for one in compared {
            blocks.extend(replay::recommendation(one));
            blocks.extend(replay::sections(one)?);
        }
        blocks.extend(method(replay::facts(compared)));
        Ok(Self { title: "Allocators compared".into(), blocks })
    }

    /// For `explain`.
    pub fn of_explanation(trace: &Trace, found: &Explanation) -> Result<Self> {
        let mut blocks = explanation::section(trace, found)?;
        blocks.extend(method([
            format!("Command: {}", crate::command_line(&trace.origin().command)),
            "Measured: the memory of real allocators, which replay the trace's calls and touch every page of each block.".into(),
        ]));
        Ok(Self { title: format!("The memory of {}", trace.path().display()), blocks })
    }

    /// Adds what the console warned of, as the second section.
    pub fn with_warnings(mut self, warnings: Vec<String>) -> Self {
        if !warnings.is_empty() {
            let second = self.blocks.iter().skip(1).position(|it| matches!(it, Block::Heading(_)));
            let index = second.map_or(self.blocks.len(), |index| index + 1);
            self.blocks.splice(index..index, [heading("Warnings"), Block::List(warnings)]);
        }
        self
    }

    /// For `bench`.
    pub fn of_benchmark(benchmark: &Benchmark) -> Result<Self> {
        let mut blocks = whole_program(benchmark)?;
        blocks.extend(method(benchmark_facts(benchmark)));
        Ok(Self { title: format!("Allocators for {}", program_name(benchmark)), blocks })
    }

    /// For `tune`.
    pub fn of_tuning(tuning: &Tuning) -> Result<Self> {
        let (compared, verdict) = (std::slice::from_ref(&tuning.compared), advice(tuning));
        let Synthesis { design, layout, .. } = &tuning.synthesis;
        let mut blocks = vec![
            heading("Verdict"),
            Block::Lead(verdict.headline.clone()),
            Block::List(verdict.findings.clone()),
        ];
        for (what, line) in verdict.instructions() {
            blocks.extend([Block::Text(what.into()), Block::Code(line.into())]);
        }
        blocks.extend(whole_program(&tuning.benchmark)?);
        blocks.extend(replay::sections(&tuning.compared)?);
        blocks.extend([
            heading("The design"),
            Block::Text(format!("It has {}.", design_text(design, Target::Linux))),
            Block::List(tuning.reasons.clone()),
            Block::Table(gains_table(&tuning.gains)),
        ]);
        blocks.extend(layout.iter().map(|it| Block::Code(layout_text(it).trim_end().into())));
        blocks.push(Block::LongTable(classes_table(design)));
        blocks.extend(method(benchmark_facts(&tuning.benchmark).chain(replay::facts(compared))));
        Ok(Self { title: format!("An allocator for {}", program_name(&tuning.benchmark)), blocks })
    }

    /// One page that needs no other file, and no script.
    pub fn html(&self) -> String {
        html::page(&self.title, &self.blocks)
    }

    /// Relative paths and contents: each chart as SVG, and each table as CSV and Markdown.
    pub fn files(&self) -> Result<Vec<(String, String)>> {
        let (mut files, mut uses) = (Vec::new(), HashMap::new());
        let mut path = |folder: &'static str, name: &'static str| match *uses
            .entry((folder, name))
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            1 => format!("{folder}/{name}"),
            count => format!("{folder}/{name}-{count}"),
        };
        for block in &self.blocks {
            match block {
                Block::Chart(chart) => {
                    files.push((path("charts", chart.name) + ".svg", chart.svg.clone()))
                }
                Block::Table(table) | Block::LongTable(table) => {
                    let stem = path("tables", table.name);
                    files.extend([
                        (format!("{stem}.csv"), table.csv()?),
                        (stem + ".md", table.markdown()),
                    ]);
                }
                _ => {}
            }
        }
        Ok(files)
    }
}

fn program_name(benchmark: &Benchmark) -> &str {
    benchmark.command[0].rsplit('/').next().unwrap_or_default()
}
