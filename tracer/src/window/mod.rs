//! Records a stretch of a running process's life.
//!
//! A process that was started paused has the recorder already, and watches a switch. Any other is made
//! to load it. From then on the two are alike: `c/ring/window.c` ends the window when heapsmith has
//! closed the ring or has gone.

#[cfg(target_arch = "x86_64")]
mod errand;
mod service;
mod switch;
#[cfg(target_arch = "x86_64")]
mod visit;

use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heapsmith_runner::{Ending, Interrupts, POLL};

use self::service::OR_PAUSED;
pub use self::service::Service;
use self::switch::Switch;
pub use self::switch::preload_paused;
#[cfg(target_arch = "x86_64")]
use self::visit::visit;
use crate::collector::{Alarm, collect};
use crate::outputs::Outputs;
use crate::record::store;
use crate::{Options, Recording};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheapsmith_joined.so"));
/// It is also the library's own name for itself, by which the loader finds it again.
const LIBRARY_FILE: &str = "libheapsmith_joined.so";
const TIME_TO_LOAD: Duration = Duration::from_secs(5);

#[cfg(not(target_arch = "x86_64"))]
fn visit(_: &Service, _: &Path, _: &Path) -> Result<()> {
    anyhow::bail!(
        "a process can be joined only on x86-64; start it with `heapsmith record --paused`"
    )
}

fn has_recorder(service: &Service) -> Result<bool> {
    Ok(service.mapped_file(|path| path.contains(LIBRARY_FILE))?.is_some())
}

/// Returns once the process has made its ring. `inside` is the `folder` as the process sees it.
fn join(service: &Service, folder: &Path, inside: &Path) -> Result<()> {
    service.check_joinable()?;
    let library =
        if has_recorder(service)? { LIBRARY_FILE.into() } else { inside.join(LIBRARY_FILE) };
    visit(service, &library, inside)?;
    let start = Instant::now();
    while !std::fs::read_dir(folder)?
        .flatten()
        .any(|it| it.path().extension() == Some("ring".as_ref()))
    {
        ensure!(
            start.elapsed() < TIME_TO_LOAD && service.is_alive(),
            "process {} did not load the recorder from {}: that needs 4 MiB there, glibc 2.35 or later, \
             and leave from any security module; {OR_PAUSED}",
            service.id(),
            inside.display()
        );
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// Records `service` for the `duration`, or until it ends or heapsmith is interrupted. `tell` hears
/// that the window is open, and what goes wrong meanwhile. Of the `options`, only those on stacks and
/// on other traces count.
pub fn record_window(
    service: &Service,
    duration: Duration,
    output: &Path,
    options: &Options,
    tell: &dyn Fn(&str),
) -> Result<Recording> {
    let mut interrupts = Interrupts::catch()?;
    let (outputs, switch) = (Outputs::new(output)?, Switch::of(service)?);
    let origin = service.origin(if switch.is_some() { "paused" } else { "joined" })?;
    let (folder, inside) = service.share_folder(options, (LIBRARY_FILE, LIBRARY))?;
    let presence = folder.announce_presence().context("cannot share memory with the process")?;
    let children = service.children();
    match &switch {
        Some(switch) => switch.open(&inside)?,
        None => join(service, folder.path(), &inside)?,
    }
    tell(&format!("recording process {}; Ctrl-C ends the window", service.id()));

    let alarm = |alarm: Alarm| {
        if let Alarm::Stopped(error) = alarm {
            tell(&format!("{}; the process goes on unrecorded", error.problem));
        }
    };
    let (start, has_ended) = (Instant::now(), AtomicBool::new(false));
    let collected = std::thread::scope(|scope| {
        scope.spawn(|| {
            while start.elapsed() < duration
                && service.is_alive()
                && !interrupts.any_arrived()
                && !has_ended.load(Ordering::Acquire)
            {
                std::thread::sleep(POLL);
            }
            has_ended.store(true, Ordering::Release);
        });
        let collected = collect(folder.path(), outputs, options, Some(&origin), &has_ended, &alarm);
        has_ended.store(true, Ordering::Release);
        collected
    });
    drop(presence);

    let mut warnings = Vec::new();
    if !service.is_alive() {
        warnings.push("the process ended within the window".into());
    } else if switch.is_none()
        // After an `exec`, there is nothing to undo.
        && has_recorder(service).unwrap_or(false)
        && let Err(error) = visit(service, LIBRARY_FILE.as_ref(), "".as_ref())
    {
        warnings
            .push(format!("its calls still pass through the recorder, which is idle: {error:#}"));
    }
    let collected = collected?;
    let remarks = [
        (
            collected.was_given_up,
            "the window closed early, since heapsmith kept the process waiting for a second".into(),
        ),
        (
            children > 0,
            format!(
                "the child processes that it had already ({children}) each need a --pid of their own"
            ),
        ),
    ];
    warnings.extend(remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)));
    let ending = Ending { status: ExitStatus::default(), trouble: None };
    store(collected, 0, ending, warnings, output, options)
}
