//! `heapsmith allocators` and `heapsmith place`.

use std::io::{self, ErrorKind};

use anyhow::Result;
use heapsmith_reports::{RealAllocator, allocators_json, allocators_text, window_remark};
use heapsmith_simulator::{Basis, Comparer, Contender, Options};
use heapsmith_synth::Design;

use crate::arguments::{AllocatorsArguments, PlaceArguments};
use crate::output::{print, warn};
use crate::process::out_of_memory;

pub fn list(arguments: &AllocatorsArguments) -> Result<()> {
    let real: Vec<RealAllocator> = (Contender::all().iter())
        .filter(|contender| contender.basis() == Basis::Measured)
        .map(|real| {
            RealAllocator::new(real.name(), real.check().err().map(|why| format!("{why:#}")))
        })
        .collect();
    print(&if arguments.json { allocators_json(&real) } else { allocators_text(&real) })
}

pub fn place(arguments: &PlaceArguments) -> Result<()> {
    out_of_memory::end_with_an_error();
    let (trace, contender) =
        (arguments.reading.open(&arguments.trace)?, Design::contender(&arguments.allocator)?);
    window_remark(&trace).iter().for_each(|remark| warn(remark));
    let outcome = Comparer::new(Options::default())?.write_addresses(
        &trace,
        &contender,
        arguments.base,
        io::stdout().lock(),
    );
    let has_seen_enough = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe)
    };
    outcome.or_else(|error| if has_seen_enough(&error) { Ok(()) } else { Err(error) })
}
