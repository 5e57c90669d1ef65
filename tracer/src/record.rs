//! Runs a command under the preload library and stores its trace.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_trace::{Origin, Summary, TraceWriter};

use crate::collector::collect;
use crate::drive::{Drive, Ending};
use crate::process::{Interrupts, run_in_foreground};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheapsmith_record.so"));

/// A stored trace, and how its program ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The program's status. When driven, success means that client and server both ended well.
    pub status: ExitStatus,
    /// What went wrong while driving, in a sentence.
    pub trouble: Option<String>,
    /// The arguments of the process whose trace was kept: the one with the most calls.
    pub command: Vec<String>,
    /// How many other processes ran and were not kept.
    pub other_processes: usize,
    /// How many could not be recorded, for want of room in the temporary folder.
    pub failed_processes: usize,
    /// Totals of the trace.
    pub summary: Summary,
}

/// Runs `command` to its end, or for as long as `drive` needs it, and writes its trace to `output`.
///
/// SIGINT, SIGTERM, SIGHUP and SIGQUIT go to the program meanwhile. Their default actions are not
/// restored afterwards.
pub fn record(mut command: Command, drive: Option<&Drive>, output: &Path) -> Result<Recording> {
    // Learn that the output is unwritable before the program runs.
    TraceWriter::create(output, &Origin::default())?;
    let folder = tempfile::Builder::new()
        .prefix("heapsmith-")
        .tempdir()
        .context("cannot make a temporary folder (see TMPDIR)")?;
    let rings = folder.path().join("rings");
    fs::create_dir(&rings).context("cannot make a temporary folder (see TMPDIR)")?;
    preload_recorder(&mut command, folder.path(), &rings)?;

    let mut interrupts = Interrupts::catch()?;
    let command_ended = AtomicBool::new(false);
    let (ending, collected) = std::thread::scope(|scope| {
        let collector = scope.spawn(|| {
            // With no folder, later processes make no ring that they would wait on for ever.
            collect(&rings, output, &command_ended)
                .inspect_err(|_| drop(fs::remove_dir_all(&rings)))
        });
        let ending = match drive {
            Some(drive) => drive.run(&mut command, &mut interrupts),
            None => run_in_foreground(&mut command, &mut interrupts)
                .map(|status| Ending { status, trouble: None }),
        };
        command_ended.store(true, Ordering::Release);
        (ending, collector.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (Ending { status, trouble }, collected) = (ending?, collected?);

    let Some(kept) = collected.busiest else {
        bail!(
            "`{}` ended ({status}) without loading the recorder: it is static, setuid, sanitized or not 64-bit, \
             or {} is full or mounted noexec (see TMPDIR)",
            command.get_program().display(),
            std::env::temp_dir().display()
        );
    };
    Ok(Recording {
        status,
        trouble,
        command: kept.origin().command.clone(),
        other_processes: collected.process_ids.len() - 1,
        failed_processes: collected.failed_processes,
        summary: kept.finish()?,
    })
}

fn preload_recorder(command: &mut Command, folder: &Path, rings: &Path) -> Result<()> {
    let library = folder.join("libheapsmith_record.so");
    ensure!(
        !library.to_string_lossy().contains([' ', ':']),
        "LD_PRELOAD cannot name a file in {}; set TMPDIR to a path with no space or colon",
        folder.display()
    );
    fs::write(&library, LIBRARY).with_context(|| format!("cannot write {}", library.display()))?;

    // The recorder goes first, and passes calls on to any allocator that the user preloads.
    let earlier = match command.get_envs().find(|(name, _)| *name == "LD_PRELOAD") {
        Some((_, value)) => value.map(OsString::from),
        None => std::env::var_os("LD_PRELOAD"),
    };
    let mut preload = library.into_os_string();
    preload.extend(earlier.into_iter().flat_map(|earlier| [":".into(), earlier]));
    command
        .env("LD_PRELOAD", preload)
        .env("HEAPSMITH_RING_FOLDER", rings)
        .env("HEAPSMITH_RECORDER_PID", std::process::id().to_string());
    Ok(())
}
