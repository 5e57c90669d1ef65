//! What placement-only replay of `tlsf` costs, from process start to exit.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use heapsmith_trace::{Event, ObjectId, Origin, ThreadId, Trace, TraceWriter};

use crate::plain_loop;
use crate::support::{HEAPSMITH, Run, measure, median, ratios};
use crate::workloads::Recorded;

const ROUNDS: usize = 15;

fn place(trace: &Path) -> Result<Run> {
    measure(|env| {
        env.args([HEAPSMITH, "compare", "--allocators", "tlsf", "--placement-only"]).arg(trace)
    })
}

pub fn report(recorded: &Recorded) -> Result<()> {
    let (held_out, longer) = (recorded.held_out(), recorded.folder.path().join("longer.hst"));
    let trace = Trace::open(&held_out)?;
    let calls = trace.summary().calls() as f64;
    let (mut placing, mut looping) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        placing.push(place(&held_out)?.seconds * 1e9 / calls);
        looping.push(plain_loop::seconds(&held_out)? * 1e9 / calls);
    }
    repeat(&trace, 10, &longer)?;

    println!(
        "| tlsf placement, ns per call | plain glibc loop | ratio | resident MiB | ten times longer |"
    );
    println!("|---|---|---|---|---|");
    println!(
        "| {:.1} | {:.1} | {} | {:.1} | {:.1} |\n",
        median(&placing),
        median(&looping),
        ratios(&placing, &looping, 2),
        place(&held_out)?.resident_mib,
        place(&longer)?.resident_mib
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
