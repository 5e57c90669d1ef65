//! `heapsmith compare`.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use heapsmith_reports::{Compared, Report, comparison_json, comparison_text};
use heapsmith_simulator::{AccessTracer, Comparer, Lineup, Machine, Options};
use heapsmith_synth::Design;
use heapsmith_tracer::DynamoRio;

use crate::arguments::{CompareArguments, MachineArguments};
use crate::output::progress::with_progress;
use crate::output::{print, tell, warn, warnings};
use crate::process::out_of_memory;

pub fn run(arguments: &CompareArguments) -> Result<()> {
    out_of_memory::end_with_an_error();
    let traces = arguments.reading.open_all(&arguments.traces)?;
    arguments.reporting.check()?;
    let mut options = Options::default();
    options.rounds = arguments.rounds.unwrap_or(options.rounds);
    options.explains = arguments.reporting.is_wanted();
    options.timing = !arguments.no_timing;
    options.placement_only = arguments.placement_only;
    options.max_heap_bytes = arguments.max_heap.map(|size| size.as_u64());
    options.smallest_heap =
        !arguments.placement_only || arguments.smallest_heap || arguments.max_heap.is_some();
    options.more_machines = match &arguments.machines[..] {
        [] => vec![options.usual_machine(&traces, &warn)],
        lists => parse_machines(lists)?,
    };
    options.machine = options.more_machines.remove(0);
    if arguments.trace_allocators {
        options.allocator_tracer = Some(Arc::new(Journalling(DynamoRio::find()?.build(&tell)?)));
    }
    let comparer = Comparer::new(options)?;

    let Lineup { contenders, skipped } = lineup(&arguments.allocators)?;
    let compared: Vec<Compared> = traces
        .into_iter()
        .map(|trace| {
            let traces = arguments.processes.with_workers(trace)?;
            with_progress(|progress| comparer.compare_program(traces, &contenders, progress))
        })
        .collect::<Result<_>>()?;

    print(&if arguments.json {
        comparison_json(&compared, &skipped, &warnings())
    } else {
        comparison_text(&compared)
    })?;
    arguments.reporting.write(|| Report::of_comparisons(&compared))
}

#[derive(Debug)]
struct Journalling(DynamoRio);

impl AccessTracer for Journalling {
    fn command(&self, program: &Path, journal: &Path) -> Result<Command> {
        self.0.journalling(program, journal)
    }
}

/// At least one. A file's name may hold a comma.
fn parse_machines(lists: &[String]) -> Result<Vec<Machine>> {
    let names = lists
        .iter()
        .flat_map(|list| list.split(move |letter| letter == ',' && !Path::new(list).is_file()));
    let machines: Vec<Machine> = names
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(Machine::parse)
        .collect::<Result<_>>()?;
    ensure!(!machines.is_empty(), "the list of machines is empty");
    Ok(machines)
}

pub fn show_machine(arguments: &MachineArguments) -> Result<()> {
    Machine::parse(&arguments.machine)?;
    print(&Machine::source(&arguments.machine).context("changes such as +vm are for `compare`")?)
}

/// Those that `--allocators` names. A default that is skipped is reported.
pub fn lineup(lists: &[String]) -> Result<Lineup> {
    let lineup = Lineup::named(lists, Design::contender)?;
    lineup.skipped.iter().for_each(|reason| warn(reason));
    Ok(lineup)
}
