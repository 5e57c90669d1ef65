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

const MIB_IN_KIB: u64 = 1024;

/// One boot.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its RAM.
    pub kib: u64,
    /// Why it did not pass.
    pub failure: Option<String>,
}

/// How closely the least RAM is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// To the MiB.
    Whole,
    /// To within a hundredth too, so that rounding cannot decide between two small guests.
    Fine,
}

impl Precision {
    /// The size between these two to try next, if they are still too far apart.
    fn between(self, fails: u64, works: u64) -> Option<u64> {
        if works - fails > MIB_IN_KIB {
            return Some(fails.midpoint(works) / MIB_IN_KIB * MIB_IN_KIB);
        }
        // QEMU rounds RAM up to 8 KiB.
        (self == Self::Fine && works - fails > (works / 100).max(8)).then(|| fails.midpoint(works))
    }
}

/// Returns KiB in which the guest passed, just above some in which it did not. The `words` are
/// QEMU's command, whose own `-m` must be enough, or the error is a [`GuestFailure`]. `report` hears
/// of each boot.
pub fn least_ram(
    words: &[OsString],
    check: &GuestCheck,
    precision: Precision,
    report: &dyn Fn(&Trial),
) -> Result<u64> {
    let (mut fails, mut works) = (0, check.ram_mib(words)? * MIB_IN_KIB);
    let (mut interrupts, mut slowest) = (Interrupts::catch()?, None::<Duration>);
    let (mut next, mut passes) = (Some(works), 0);
    while let Some(kib) = next {
        let patience = slowest.map_or(check.patience, |time| {
            (PATIENCE_FACTOR * time).max(LEAST_PATIENCE).min(check.patience)
        });
        let (start, mut command) = (Instant::now(), qemu::command(words));
        command.args(["-m", &format!("{kib}K")]);
        let error = check.boot(command, patience, &mut interrupts).err();
        let failure = error.map(anyhow::Error::downcast::<GuestFailure>).transpose()?;
        let trial = Trial { kib, failure: failure.map(|it| it.0) };
        match &trial.failure {
            Some(failure) if kib == works => bail!(GuestFailure(format!(
                "the guest does not pass with the {} MiB that the command gives it: {failure}",
                kib / MIB_IN_KIB
            ))),
            Some(_) => fails = kib,
            None => (passes, slowest) = (passes + 1, slowest.max(Some(start.elapsed()))),
        }
        report(&trial);
        if passes == check.boots.get() {
            works = kib;
        } else if trial.failure.is_none() {
            continue;
        }
        (passes, next) = (0, precision.between(fails, works));
    }
    Ok(works)
}
