//! The freestanding allocator against the real TLSF: calls, start-up, code and heap.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use heapsmith_bench::in_shuffled_rounds;
use heapsmith_synth::{Design, Goal, HeapSize, Request, Requirements, Target, generate};
use heapsmith_trace::{Event, Trace};
use libloading::Library;
use memmap2::{MmapMut, MmapOptions};
use tempfile::TempDir;

use crate::cells::{MIB, mean, ratio};
use crate::commands::{compare, figure, output_of, script, within};
use crate::plain_loop::{Calls, Functions};

const ROUNDS: usize = 31;
const START_UP_ROUNDS: usize = 301;
const HEAP_BYTES: usize = 1 << 30;
const NAMES: [&str; 5] =
    ["generated", "bounded time", "TLSF 2.4.6", "the loop alone", "generated for memory"];

/// Loads the library afresh, so that it has no state, and gives it `heap`. `work` also gets the
/// seconds that this and a first malloc took.
fn with_fresh<T>(
    path: &Path,
    heap: &mut [u8],
    work: impl FnOnce(&Functions, f64) -> Result<T>,
) -> Result<T> {
    // SAFETY: the library was just built from sources with these signatures, stays loaded until
    // `work` returns, and has `heap` to itself for as long.
    unsafe {
        let library = Library::new(path)?;
        let init =
            *library.get::<unsafe extern "C" fn(*mut c_void, usize) -> i32>(b"heapsmith_init")?;
        let functions = Functions {
            malloc: *library.get(b"heapsmith_malloc")?,
            calloc: *library.get(b"heapsmith_calloc")?,
            memalign: *library.get(b"heapsmith_aligned_alloc")?,
            realloc: *library.get(b"heapsmith_realloc")?,
            free: *library.get(b"heapsmith_free")?,
        };
        let start = Instant::now();
        let has_started =
            init(heap.as_mut_ptr().cast(), heap.len()) == 0 && !(functions.malloc)(64).is_null();
        let seconds = start.elapsed().as_secs_f64();
        ensure!(has_started, "{} did not start", path.display());
        work(&functions, seconds)
    }
}

/// With each size rounded up to the alignment, which no allocator can do without.
fn peak_aligned_bytes(trace: &Trace) -> Result<u64> {
    let (mut sizes, mut live, mut peak) = (Vec::new(), 0, 0);
    trace.events().read(usize::MAX, |event| {
        let (object, size) = match event {
            Event::Allocate { object, request, .. } => (object, request.size.max(1)),
            Event::Reallocate { object, size, .. } => (object, size.max(1)),
            Event::Free { object, .. } => (object, 0),
            _ => return,
        };
        let (index, size) = (object.0 as usize, size.next_multiple_of(16));
        sizes.resize(sizes.len().max(index + 1), 0);
        live = live + size - std::mem::replace(&mut sizes[index], size);
        peak = live.max(peak);
    })?;
    Ok(peak)
}

fn report_memory(designs: &[Design], held_out: &Path) -> Result<()> {
    let traces = [Trace::open(held_out)?];
    let live = peak_aligned_bytes(&traces[0])? as f64;
    let model = compare(held_out, &["tlsf"], &["--placement-only"])?;
    let tlsf = figure(&model[0], "peak_footprint_bytes")?;
    println!(
        "| goal | aligned live MiB | heap MiB | heap / live | heap / `tlsf` model |\n|---|---|---|---|---|"
    );
    for design in designs {
        let needed = HeapSize::of(design, &traces)?.needed_bytes as f64;
        println!(
            "| {} | {:.2} | {:.2} | {:.3} | {:.3} |",
            design.goal.name(),
            live / MIB,
            needed / MIB,
            needed / live,
            needed / tlsf
        );
    }
    println!();
    Ok(())
}

pub fn report(training: &Path, held_out: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let design = |goal: Goal| {
        let request = Request::new(Requirements::new(Some(goal), None, Target::Freestanding));
        let design = request.run(vec![Trace::open(training)?], Vec::new(), &|_, _| ())?.design;
        generate(&design, Target::Freestanding, &folder.path().join(goal.name())).map(|()| design)
    };
    let designs = [design(Goal::Balanced)?, design(Goal::Memory)?];
    let code_bytes = output_of(&mut within(folder.path(), &[script("freestanding")])?)?;
    let libraries =
        Vec::from_iter((0..NAMES.len()).map(|index| folder.path().join(format!("{index}.so"))));

    let mut heap: MmapMut = MmapOptions::new().len(HEAP_BYTES).populate().map_anon()?;
    let calls = Calls::of(held_out)?;
    let nanoseconds = in_shuffled_rounds(ROUNDS, &libraries, |library| {
        let seconds = with_fresh(library, &mut heap, |functions, _| calls.seconds_on(functions))?;
        Ok(1e9 * seconds / calls.count() as f64)
    })?;
    let starts: Vec<(&PathBuf, usize)> =
        libraries.iter().flat_map(|library| [(library, 2 << 20), (library, HEAP_BYTES)]).collect();
    let start_up = in_shuffled_rounds(START_UP_ROUNDS, &starts, |&(library, bytes)| {
        with_fresh(library, &mut heap[..bytes], |_, seconds| Ok(1e9 * seconds))
    })?;

    println!(
        "| allocator | ns per call | TLSF / this | start-up ns, 2 MiB | 1 GiB | bytes of code and tables |"
    );
    println!("|---|---|---|---|---|---|");
    for (index, (name, code_bytes)) in NAMES.iter().zip(code_bytes.lines()).enumerate() {
        println!(
            "| {name} | {:.1} | {} | {:.0} | {:.0} | {code_bytes} |",
            mean(&nanoseconds[index]),
            ratio(&nanoseconds[2], &nanoseconds[index], 2),
            mean(&start_up[2 * index]),
            mean(&start_up[2 * index + 1])
        );
    }
    println!();
    report_memory(&designs, held_out)
}
