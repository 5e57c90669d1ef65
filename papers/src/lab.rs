//! Where experiments make their traces and replay them.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_simulator::{AllocatorResult, Comparer, Contender, Machine, Options};
use heapsmith_trace::Trace;

use crate::Workload;

/// A folder for traces, and the command that records them.
#[derive(Debug)]
pub struct Lab {
    pub(crate) heapsmith: PathBuf,
    folder: PathBuf,
}

/// What a replay works out besides the footprint.
#[derive(Clone, Copy)]
pub(crate) enum Depth {
    Placement,
    SmallestHeap,
    /// On the machine of this name.
    Simulation(&'static str),
}

impl Lab {
    /// `heapsmith` is the command's own path. The folder exists.
    pub fn new(heapsmith: &Path, folder: &Path) -> Result<Self> {
        Ok(Self { heapsmith: heapsmith.to_owned(), folder: std::path::absolute(folder)? })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn synthetic(&self, name: &str, workload: &Workload) -> Result<Trace> {
        workload.write(&self.path(name))?;
        Ok(Trace::open(&self.path(name))?)
    }

    /// `arguments` are those of `heapsmith record`, and run in the folder.
    pub(crate) fn record(&self, name: &str, arguments: &[&str]) -> Result<Trace> {
        let mut record = Command::new(&self.heapsmith);
        record.args(["record", "--one-trace", "--no-stacks", "-o", name]).args(arguments);
        let output = record.current_dir(&self.folder).stdin(Stdio::null()).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let last_words =
            complaint.lines().last().unwrap_or_default().trim_start_matches("heapsmith: error: ");
        ensure!(output.status.success(), "cannot record {name}: {last_words}");
        Ok(Trace::open(&self.path(name))?)
    }
}

pub(crate) fn free_port() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").context("cannot find a free port")?;
    Ok(listener.local_addr()?.port().to_string())
}

/// Fails unless every model completes the trace.
pub(crate) fn replay<const N: usize>(
    trace: &Trace,
    models: [&str; N],
    depth: Depth,
) -> Result<[AllocatorResult; N]> {
    let mut options = Options::default();
    options.smallest_heap = matches!(depth, Depth::SmallestHeap);
    match depth {
        Depth::Simulation(machine) => options.machine = Machine::parse(machine)?,
        _ => options.placement_only = true,
    }
    let contenders: Vec<Contender> =
        models.into_iter().map(Contender::parse).collect::<Result<_>>()?;
    let results = Comparer::new(options)?.compare(trace, &contenders, &|_, _| ())?.results;
    for result in &results {
        let Some(failure) = &result.failure else { continue };
        bail!("{} gave up on {}: {}", result.allocator, trace.path().display(), failure.reason);
    }
    Ok(results.try_into().expect("each contender has a result"))
}
