//! Whether a recording shows the program's heap, and what to tell the user if it may not.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use heapsmith_sites::{Allocator, Binary, BuiltIn};

use crate::choice::Process;
use crate::collector::Collected;
use crate::diagnosis::{LINK_THE_RECORDER, hides_its_malloc, needs_dynamorio, obstacle};
use crate::{Accesses, Options, Tracer};

/// Starting up alone takes many programs a few thousand.
const FEW_CALLS: u64 = 5000;
/// A program's own `malloc` may be a shim that passes calls on; then more than these are seen.
const STRAY_CALLS: u64 = 10;

/// A sentence on why `program`, a path or a name on the `PATH`, cannot be recorded.
pub(crate) fn why_unrecordable(program: &Path) -> Option<String> {
    Some(format!("`{}` {}", program.display(), obstacle(&which::which(program).ok()?)?))
}

/// Fails if the chosen trace is nearly empty for a known reason. Otherwise returns any warnings.
pub(crate) fn judge(
    collected: &Collected,
    chosen: &Process,
    options: &Options,
) -> Result<Vec<String>> {
    let program = chosen.executable.display();
    ensure!(
        options.tracer != Tracer::Llvm
            || options.accesses == Accesses::None
            || chosen.summary.accesses > 0,
        "`{program}` reported no accesses; build it with CC='heapsmith cc' and CXX='heapsmith c++', or use --tracer dynamorio"
    );
    ensure!(
        options.tracer != Tracer::DynamoRio
            || chosen.summary.calls() > 0
            || !hides_its_malloc(&chosen.executable),
        "`{program}` is static and has no symbol for malloc; record a build that is not stripped"
    );
    let mut warnings = Vec::new();
    let was_recorded = |program: &Path| {
        let file = which::which(program).ok().and_then(|path| fs::canonicalize(path).ok());
        collected.processes.iter().any(|process| Some(&process.executable) == file.as_ref())
    };
    let missed = collected
        .launched
        .iter()
        .find_map(|program| why_unrecordable(program).filter(|_| !was_recorded(program)));
    match missed {
        Some(reason) if chosen.is_launcher() => bail!(reason),
        Some(reason) => warnings.push(format!("a program went unrecorded: {reason}")),
        None => {}
    }
    if collected.stacks_unavailable {
        warnings.push("the trace has no call stacks: they need glibc 2.35 or later".into());
    }
    warnings.extend(judge_allocator(chosen, options.tracer == Tracer::DynamoRio)?);
    Ok(warnings)
}

/// With `sees_own_malloc`, only an allocator under other names is hidden. A generated one passes its
/// calls on to a preloaded recorder, and DynamoRIO knows its names.
fn hidden_allocator(program: &Path, sees_own_malloc: bool) -> Option<BuiltIn> {
    let binary = Binary::open(program)?;
    binary.built_in().filter(|own| match (own.allocator, sees_own_malloc) {
        (Allocator::Generated, true) => !own.replaces_malloc && !binary.defines("heapsmith_malloc"),
        (Allocator::Generated, false) => needs_dynamorio(program),
        _ => !(own.replaces_malloc && sees_own_malloc),
    })
}

fn judge_allocator(chosen: &Process, sees_own_malloc: bool) -> Result<Option<String>> {
    let (calls, bypassed) = (chosen.summary.calls(), chosen.summary.mostly_bypasses_malloc());
    let doubtful = !chosen.reports && (calls < FEW_CALLS || bypassed);
    let own = doubtful.then(|| hidden_allocator(&chosen.executable, sees_own_malloc)).flatten();
    if let Some(own) = own {
        let reason = format!(
            "`{}` has its own {} built in, which the recorder cannot see; build it with the C library's malloc \
             (for Redis, `make MALLOC=libc`), or {LINK_THE_RECORDER}",
            chosen.executable.display(),
            own.allocator.name()
        );
        let is_slight = calls < FEW_CALLS
            || chosen.summary.peak_live_bytes < chosen.summary.peak_mapped_bytes / 10;
        if bypassed && is_slight || own.replaces_malloc && calls < STRAY_CALLS {
            bail!(reason);
        }
        return Ok(Some(reason));
    }
    let sign = match (bypassed, doubtful) {
        (true, _) => "most of its memory bypasses malloc, so the program",
        (_, true) => "that is few calls. If you expected more, the program",
        _ => return Ok(None),
    };
    Ok(Some(format!(
        "{sign} may have its own allocator: switch that off (for CPython, set PYTHONMALLOC=malloc), \
         or {LINK_THE_RECORDER} and report its calls"
    )))
}
