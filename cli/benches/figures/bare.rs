//! The freestanding allocator against the real TLSF: calls, start-up, code and heap.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use heapsmith_synth::{Design, Goal, HeapSize, Profile, Target, generate_for};
use heapsmith_trace::Trace;
use libloading::Library;
use memmap2::{MmapMut, MmapOptions};
use serde_json::Value;
use tempfile::TempDir;

use crate::plain_loop::{Calls, Functions};
use crate::support::{HEAPSMITH, MIB, interleave, median, output_of, ratios};

const ROUNDS: usize = 31;
const START_UP_ROUNDS: usize = 301;
const HEAP_BYTES: usize = 1 << 30;
const NAMES: [&str; 4] = ["generated", "bounded time", "TLSF 2.4.6", "the loop alone"];

/// SuperCollider carries the TLSF that Unikraft ports, with its alignment and limit raised; `sed` undoes that.
const BUILD: &str = r#"
    "$REPO/examples/debian-source.sh" supercollider
    sed '/undef  *BLOCK_ALIGN/d; /define BLOCK_ALIGN 32/d; s/define MAX_FLI.*/define MAX_FLI 30/' \
        source/external_libraries/TLSF-2.4.6/src/tlsf.c >tlsf.c
    inputs=$REPO/cli/benches/figures/inputs
    flags="-O2 -w -DNDEBUG -fno-asynchronous-unwind-tables -Isource/external_libraries/TLSF-2.4.6/src"
    build() {
        cc $flags -c -o "$1.o" "$2"
        cc $flags -flto -fPIC -fno-semantic-interposition -shared -Wl,-z,now -o "$1.so" "$2" ${3:+"$3"} "$inputs/prefault.c"
    }
    build 0 heapsmith_alloc.c
    (flags="$flags -DHEAPSMITH_BOUNDED_TIME" && build 1 heapsmith_alloc.c)
    build 2 tlsf.c "$inputs/tlsf_names.c"
    build 3 "$inputs/no_heap.c" "$inputs/tlsf_names.c"
    size 0.o 1.o 2.o 3.o | awk 'NR > 1 { print $1 }'"#;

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

fn report_memory(design: &Design, held_out: &Path) -> Result<()> {
    let trace = Trace::open(held_out)?;
    let live = trace.summary().peak_live_bytes as f64;
    let needed = HeapSize::of(design, &[trace])?.needed_bytes as f64;
    let options = ["compare", "--json", "--placement-only", "--allocators", "tlsf"];
    let model: Value =
        serde_json::from_str(&output_of(Command::new(HEAPSMITH).args(options).arg(held_out))?)?;
    let tlsf = model["results"][0]["peak_footprint_bytes"].as_f64().context("tlsf gave up")?;
    println!("| live MiB | heap MiB | heap / live | heap / `tlsf` model |\n|---|---|---|---|");
    println!(
        "| {:.2} | {:.2} | {:.3} | {:.3} |\n",
        live / MIB,
        needed / MIB,
        needed / live,
        needed / tlsf
    );
    Ok(())
}

pub fn report(training: &Path, held_out: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let design = Design::optimise(&Profile::of(&[Trace::open(training)?])?, Goal::Balanced);
    generate_for(&design, Target::Freestanding, folder.path())?;
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let code_bytes = output_of(
        Command::new("sh").args(["-ec", BUILD]).env("REPO", repository).current_dir(&folder),
    )?;
    let libraries: [PathBuf; 4] =
        [0, 1, 2, 3].map(|index| folder.path().join(format!("{index}.so")));

    let mut heap: MmapMut = MmapOptions::new().len(HEAP_BYTES).populate().map_anon()?;
    let calls = Calls::of(held_out)?;
    let nanoseconds = interleave(ROUNDS, &libraries, |library| {
        let seconds = with_fresh(library, &mut heap, |functions, _| calls.seconds_on(functions))?;
        Ok(1e9 * seconds / calls.count() as f64)
    })?;
    let starts: Vec<(&PathBuf, usize)> =
        libraries.iter().flat_map(|library| [(library, 2 << 20), (library, HEAP_BYTES)]).collect();
    let start_up = interleave(START_UP_ROUNDS, &starts, |&(library, bytes)| {
        with_fresh(library, &mut heap[..bytes], |_, seconds| Ok(1e9 * seconds))
    })?;

    println!(
        "| allocator | ns per call | TLSF / this | start-up ns, 2 MiB | 1 GiB | bytes of code and tables |"
    );
    println!("|---|---|---|---|---|---|");
    for (index, (name, code_bytes)) in NAMES.iter().zip(code_bytes.lines()).enumerate() {
        println!(
            "| {name} | {:.1} | {} | {:.0} | {:.0} | {code_bytes} |",
            median(&nanoseconds[index]),
            ratios(&nanoseconds[2], &nanoseconds[index], 2),
            median(&start_up[2 * index]),
            median(&start_up[2 * index + 1])
        );
    }
    println!();
    report_memory(&design, held_out)
}
