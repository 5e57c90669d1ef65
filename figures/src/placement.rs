//! What placement-only replay of `tlsf` costs, from process start to exit.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use heapsmith_bench::{Measurement, in_shuffled_rounds};
use heapsmith_trace::{Event, ObjectId, Origin, ThreadId, Trace, TraceWriter};

use crate::cells::{MIB, mean, ratio};
use crate::commands::{heapsmith, measure};
use crate::plain_loop;
use crate::workloads::Recorded;

const ROUNDS: usize = 15;

fn place(trace: &Path) -> Result<Measurement> {
    let options = ["compare", "--allocators", "tlsf", "--placement-only"];
    measure(Command::new(heapsmith()).args(options).arg(trace))
}

pub fn report(recorded: &Recorded) -> Result<()> {
    let (held_out, longer) = (recorded.held_out(), recorded.folder.path().join("longer.hst"));
    let trace = Trace::open(&held_out)?;
    let calls = trace.summary().calls() as f64;
    let seconds = in_shuffled_rounds(ROUNDS, &[true, false], |&is_placing| {
        if is_placing { Ok(place(&held_out)?.seconds) } else { plain_loop::seconds(&held_out) }
    })?;
    repeat(&trace, 10, &longer)?;

    println!(
        "| tlsf placement, ns per call | plain glibc loop | ratio | resident MiB | ten times longer |"
    );
    println!("|---|---|---|---|---|");
    println!(
        "| {:.1} | {:.1} | {} | {:.1} | {:.1} |\n",
        mean(&seconds[0]) * 1e9 / calls,
        mean(&seconds[1]) * 1e9 / calls,
        ratio(&seconds[0], &seconds[1], 2),
        place(&held_out)?.resident_bytes / MIB,
        place(&longer)?.resident_bytes / MIB
    );
    Ok(())
}

/// Writes the trace several times over, freeing what each pass leaves live.
pub fn repeat(trace: &Trace, times: usize, output: &Path) -> Result<()> {
    let (mut writer, thread) = (TraceWriter::create(output, &Origin::default())?, ThreadId(0));
    for _ in 0..times {
        let (mut events, mut batch) = (trace.events(), Vec::new());
        let mut copies: BTreeMap<u32, ObjectId> = BTreeMap::new();
        while events.read(4096, |event| batch.push(event))? > 0 {
            for event in batch.drain(..) {
                match event {
                    Event::Allocate { object, request, .. } => {
                        copies.insert(object.0, writer.allocate(thread, request)?);
                    }
                    Event::Reallocate { object, size, .. } => {
                        writer.reallocate(thread, copies[&object.0], size)?
                    }
                    Event::Free { object, .. } => {
                        writer.free(thread, copies.remove(&object.0).expect("it is live"))?
                    }
                    _ => {}
                }
            }
        }
        copies.into_values().try_for_each(|object| writer.free(thread, object))?;
    }
    writer.finish()?;
    Ok(())
}
