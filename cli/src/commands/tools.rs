//! `heapsmith cc`, `heapsmith c++` and `heapsmith doctor`.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use heapsmith_simulator::{BuiltPeer, Contender};
use heapsmith_tracer::{Clang, DynamoRio, Language};

use crate::arguments::{CompilerArguments, DoctorArguments};
use crate::output::{print, tell};
use crate::process::supervision::prepare;

/// Becomes clang, and so returns only with an error.
pub fn compile(language: Language, arguments: &CompilerArguments) -> Result<ExitCode> {
    let clang = Clang::find()?;
    if !clang.is_built() {
        prepare(|| clang.clone().build(&tell).map(drop));
    }
    let mut clang = match &arguments.marks {
        Some(marks) => clang.marking_command(language, marks)?,
        None => clang.command(language),
    };
    Err(clang.args(&arguments.arguments).exec()).context("cannot run clang")
}

pub fn doctor(arguments: &DoctorArguments) -> Result<()> {
    let state = |is_built: bool| if is_built { "ready" } else { "will be built on first use" };
    let dynamorio = DynamoRio::find()
        .and_then(|found| if arguments.build { found.build(&tell) } else { Ok(found) })
        .map(|found| format!("{}, in {}", state(found.is_built()), found.home().display()));
    let llvm = Clang::find()
        .and_then(|found| if arguments.build { found.build(&tell) } else { Ok(found) })
        .map(|found| format!("{}, for clang {}", state(found.is_built()), found.version()));
    let has_tracers = dynamorio.is_ok() && llvm.is_ok();
    let wanted_peers = BuiltPeer::ALL.iter().filter(|_| arguments.build);
    let peers: Vec<Result<()>> = wanted_peers.map(|peer| peer.build(&tell)).collect();

    let line = |name: &str, finding: Result<String>| {
        format!(
            "  {name:<10} {}\n",
            finding.unwrap_or_else(|reason| format!("missing: {reason:#}"))
        )
    };
    let mut report = format!("Tracers\n{}", line("preload", Ok("ready".into())));
    report += &(line("dynamorio", dynamorio) + &line("llvm", llvm) + "Allocators\n");
    for contender in Contender::all() {
        report += &line(contender.name(), contender.check().map(|()| "ready".into()));
    }
    print(&report)?;
    ensure!(has_tracers || !arguments.build, "a tracer could not be built");
    peers.into_iter().collect()
}
