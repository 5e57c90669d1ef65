//! `heapsmith explain`.

use anyhow::Result;
use heapsmith_reports::{Report, explanation_json, explanation_text};
use heapsmith_simulator::{Contender, Explanation, Progress, Question};
use heapsmith_synth::{Goal, Request, Requirements, Selection, Target};
use heapsmith_trace::Trace;

use crate::arguments::ExplainArguments;
use crate::commands::compare::lineup;
use crate::output::progress::with_progress;
use crate::output::{print, warn, warnings};
use crate::process::out_of_memory;

pub fn run(arguments: &ExplainArguments) -> Result<()> {
    out_of_memory::end_with_an_error();
    let ExplainArguments { reporting, top, .. } = arguments;
    let trace = arguments.reading.open(&arguments.trace)?;
    reporting.check()?;
    let mut question = Question::default();
    (question.when, question.draws) = (arguments.at.0, reporting.is_wanted());
    question.tries_remedies = !arguments.no_remedies;
    question.check(&trace)?;
    let contenders = contenders(&trace, &arguments.allocators)?;
    if let all @ 2.. = trace.relatives()?.len() {
        warn(&format!(
            "this is one of {all} processes; the others' traces lie beside it, and `info` lists them"
        ));
    }

    let found = with_progress(|progress| {
        let mut found = question.answer(&trace, &contenders, progress)?;
        if let Err(error) = try_generated(&trace, &mut found, progress) {
            warn(&format!("no generated allocator was tried: {error:#}"));
        }
        Ok(found)
    })?;
    print(&match arguments.json {
        true => explanation_json(&trace, &found, *top, &warnings()),
        false => explanation_text(&trace, &found, *top),
    })?;
    reporting.write(|| Report::of_explanation(&trace, &found))
}

/// Unless they are named, the program's own comes first.
fn contenders(trace: &Trace, named: &[String]) -> Result<Vec<Contender>> {
    let lineup = lineup(named)?;
    if !named.is_empty() {
        return Ok(lineup.contenders);
    }
    let mut real = Vec::from_iter(lineup.real());
    real.sort_by_key(|contender| !contender.ran_under(trace));
    if !real.first().is_some_and(|first| first.ran_under(trace)) {
        anyhow::ensure!(!real.is_empty(), "no real allocator can be replayed here");
        let own = trace
            .summary()
            .allocator
            .as_deref()
            .unwrap_or("an allocator that the trace does not name");
        warn(&format!(
            "the program ran on {}, so {} stands in; name its own first in --allocators, as lib:PATH if need be",
            own.escape_debug(),
            real[0].name()
        ));
    }
    Ok(real)
}

fn try_generated(trace: &Trace, found: &mut Explanation, progress: Progress) -> Result<()> {
    let own = &found.dissections[0];
    if let Some(remedies) = found.remedies.as_mut().filter(|_| own.parts.is_wasteful()) {
        let mut request = Request::new(Requirements::new(Some(Goal::Memory), None, Target::Linux));
        request.selection = Selection::Estimate;
        let design = request.run(vec![trace.try_clone()?], Vec::new(), progress)?.design;
        remedies.add_generated(own, design.resident_bytes_at(trace, found.instant)?);
    }
    Ok(())
}
