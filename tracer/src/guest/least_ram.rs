//! Finds by bisection the least RAM in which a guest passes a check.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use heapsmith_runner::Interrupts;

use super::{GuestCheck, GuestFailure, qemu};

/// A guest that is short of memory often hangs. Later boots get this many times what the slowest good
/// one took, and at least `LEAST_PATIENCE`.
const PATIENCE_FACTOR: u32 = 4;
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

/// One boot.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its RAM.
    pub mib: u64,
    /// Why it did not pass.
    pub failure: Option<String>,
}

/// Returns whole MiB in which the guest passed, one more than some in which it did not. The `words`
/// are QEMU's command, whose own `-m` must be enough, or the error is a [`GuestFailure`]. `report`
/// hears of each boot.
pub fn least_ram(words: &[OsString], check: &GuestCheck, report: &dyn Fn(&Trial)) -> Result<u64> {
    let (mut fails, mut works) = (0, check.ram_mib(words)?);
    let (mut interrupts, mut slowest, mut mib) = (Interrupts::catch()?, None::<Duration>, works);
    let mut passes = 0;
    while mib > fails {
        let patience = slowest.map_or(check.patience, |time| {
            (PATIENCE_FACTOR * time).max(LEAST_PATIENCE).min(check.patience)
        });
        let (start, mut command) = (Instant::now(), qemu::command(words));
        command.args(["-m", &format!("{mib}M")]);
        let error = check.boot(command, patience, &mut interrupts).err();
        let failure = error.map(anyhow::Error::downcast::<GuestFailure>).transpose()?;
        let trial = Trial { mib, failure: failure.map(|it| it.0) };
        match &trial.failure {
            Some(failure) if mib == works => bail!(GuestFailure(format!(
                "the guest does not pass with the {mib} MiB that the command gives it: {failure}"
            ))),
            Some(_) => fails = mib,
            None => (passes, slowest) = (passes + 1, slowest.max(Some(start.elapsed()))),
        }
        report(&trial);
        if passes == check.boots.get() {
            works = mib;
        } else if trial.failure.is_none() {
            continue;
        }
        (passes, mib) = (0, fails.midpoint(works));
    }
    Ok(works)
}
