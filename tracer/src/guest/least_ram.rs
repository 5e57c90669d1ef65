//! Finds by bisection the least RAM in which a guest passes a check.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use heapsmith_runner::Interrupts;

use super::{GuestCheck, GuestFailure, qemu};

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
    /// To within a hundredth too, and then confirmed, so that neither rounding nor a stray failure
    /// decides between two guests.
    Fine,
}

impl Precision {
    /// The size between these two to try next, if they are still too far apart.
    fn between(self, fails: u64, works: u64) -> Option<u64> {
        if works - fails > MIB_IN_KIB {
            let middle = fails.midpoint(works) / MIB_IN_KIB * MIB_IN_KIB;
            return Some(middle.max(fails + MIB_IN_KIB));
        }
        // QEMU rounds RAM up to 8 KiB.
        (self == Self::Fine && works - fails > (works / 100).max(8)).then(|| fails.midpoint(works))
    }

    /// `works` is known to pass.
    fn bisect(self, mut works: u64, mut passes: impl FnMut(u64) -> Result<bool>) -> Result<u64> {
        let mut fails = 0;
        loop {
            while let Some(kib) = self.between(fails, works) {
                *(if passes(kib)? { &mut works } else { &mut fails }) = kib;
            }
            // If clearly less passes too, a boot has failed for another reason.
            let less = works - works / 16;
            if self == Self::Whole || less >= fails || !passes(less)? {
                return Ok(works);
            }
            (fails, works) = (0, less);
        }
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
    let given = check.ram_mib(words)? * MIB_IN_KIB;
    let (mut interrupts, mut slowest) = (Interrupts::catch()?, None::<Duration>);
    let mut passes = |kib: u64| -> Result<bool> {
        for _ in 0..check.boots.get() {
            let patience = slowest.map_or(check.patience, |time| check.patience_after(time));
            let (start, mut command) = (Instant::now(), qemu::command(words));
            command.args(["-m", &format!("{kib}K")]);
            let error = check.boot(command, patience, &mut interrupts).err();
            let failure = error.map(anyhow::Error::downcast::<GuestFailure>).transpose()?;
            if let Some(failure) = failure.as_ref().filter(|_| kib == given) {
                bail!(GuestFailure(format!(
                    "the guest does not pass with the {} MiB that the command gives it: {failure}",
                    kib / MIB_IN_KIB
                )));
            }
            let trial = Trial { kib, failure: failure.map(|it| it.0) };
            report(&trial);
            if trial.failure.is_some() {
                return Ok(false);
            }
            slowest = slowest.max(Some(start.elapsed()));
        }
        Ok(true)
    };
    passes(given)?;
    precision.bisect(given, passes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_failure_does_not_raise_the_least_ram() {
        for need in (700..16_000).step_by(331) {
            let whole = Precision::Whole.bisect(16 << 10, |kib| Ok(kib >= need)).unwrap();
            assert_eq!(whole, need.next_multiple_of(MIB_IN_KIB));
            for stray in 0..12 {
                let mut boots = 0..;
                let passes = |kib| Ok(boots.next() != Some(stray) && kib >= need);
                let found = Precision::Fine.bisect(16 << 10, passes).unwrap();
                assert!((need..=need + need / 14).contains(&found), "{need} {stray} {found}");
            }
        }
    }
}
