//! Finds by bisection the least RAM in which a guest passes a check.

use std::fs::File;
use std::io::Read;
use std::num::NonZero;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use heapsmith_runner::{Group, Interrupts, shell};

use tempfile::NamedTempFile;

use super::qemu::{self, MIB};

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// A guest that is short of memory often hangs. Later boots get this many times what the slowest good
/// one took, and at least `LEAST_PATIENCE`.
const PATIENCE_FACTOR: u32 = 4;
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

/// What a guest must do to pass. QEMU's exit status says nothing: it is 0 after a crash too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuestCheck {
    /// Text that must appear in QEMU's output.
    pub expect: Option<String>,
    /// A shell command that must succeed while the guest runs. It starts once that text has appeared,
    /// and is tried again until it does.
    pub client: Option<String>,
    /// The most time for one boot.
    pub patience: Duration,
    /// How many boots in a row must pass.
    pub boots: NonZero<u32>,
}

/// One boot.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its RAM.
    pub mib: u64,
    /// Why it did not pass.
    pub failure: Option<String>,
}

impl Default for GuestCheck {
    fn default() -> Self {
        Self {
            expect: None,
            client: None,
            patience: Duration::from_secs(60),
            boots: NonZero::<u32>::MIN,
        }
    }
}

/// A command's output, as far as it has been read.
struct Output {
    log: NamedTempFile,
    file: File,
    /// Enough of its end to find the text in, and to show a last line.
    tail: Vec<u8>,
}

impl Output {
    fn new() -> Result<Self> {
        let log = NamedTempFile::with_prefix("heapsmith-")
            .context("cannot make a temporary file (see TMPDIR)")?;
        Ok(Self { file: log.reopen()?, log, tail: Vec::new() })
    }

    fn catch<'a>(&self, command: &'a mut Command) -> Result<&'a mut Command> {
        Ok(command.stdout(self.log.as_file().try_clone()?).stderr(self.log.as_file().try_clone()?))
    }

    /// Whether what has been added holds `text`.
    fn shows(&mut self, text: &str) -> Result<bool> {
        self.tail.drain(..self.tail.len().saturating_sub(text.len().max(1024)));
        self.file.read_to_end(&mut self.tail)?;
        Ok(memchr::memmem::find(&self.tail, text.as_bytes()).is_some())
    }

    /// The last whole line, and whatever was cut short after it.
    fn last_words(&self, whose: &str) -> String {
        let text = String::from_utf8_lossy(&self.tail);
        let (whole, unfinished) = text.rsplit_once('\n').unwrap_or(("", &text));
        let line = whole.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
        match format!("{line}\n{unfinished}").trim() {
            "" => String::new(),
            words => format!("; {whose} last line was {words:?}"),
        }
    }
}

impl GuestCheck {
    /// Returns why it failed.
    fn boot(
        &self,
        qemu: &mut Command,
        patience: Duration,
        interrupts: &mut Interrupts,
    ) -> Result<Option<String>> {
        let (mut output, mut client_output) = (Output::new()?, Output::new()?);
        qemu::keep_on_leash(output.catch(qemu.stdin(Stdio::null()))?)?;
        let (mut guest, start) = (Group::spawn(qemu)?, Instant::now());
        let (mut has_shown, mut client) = (false, None::<Group>);
        loop {
            let ending = guest.status()?;
            has_shown |= output.shows(self.expect.as_deref().unwrap_or_default())?;
            match (&self.client, &mut client) {
                _ if !has_shown => {}
                (None, _) => return Ok(None),
                (Some(script), None) => {
                    client = Some(Group::spawn(client_output.catch(&mut shell(script))?)?)
                }
                (Some(_), Some(running)) => match running.status()? {
                    Some(status) if status.success() => return Ok(None),
                    Some(_) => {
                        client = None;
                        std::thread::sleep(RETRY_INTERVAL);
                    }
                    None => {}
                },
            }
            let lack =
                if has_shown { "the check had not succeeded" } else { "the text had not appeared" };
            client_output.shows("")?;
            let last_words =
                || output.last_words("the guest's") + &client_output.last_words("the check's");
            if let Some(status) = ending {
                return Ok(Some(format!("{lack} when QEMU ended ({status}){}", last_words())));
            }
            if start.elapsed() > patience {
                return Ok(Some(format!("{lack} after {:.0?}{}", patience, last_words())));
            }
            ensure!(interrupts.take().is_none(), "interrupted");
            std::thread::sleep(LOOK_INTERVAL);
        }
    }
}

/// Returns whole MiB in which the guest passed, one more than some in which it did not. `qemu` makes the
/// command, whose own `-m` must be enough. `report` hears of each boot.
pub fn least_ram(
    qemu: &dyn Fn() -> Command,
    check: &GuestCheck,
    report: &dyn Fn(&Trial),
) -> Result<u64> {
    ensure!(
        check.expect.as_ref().is_some_and(|text| !text.is_empty()) || check.client.is_some(),
        "there is nothing to check"
    );
    ensure!(
        !qemu::has_memory_backend(&qemu()),
        "the command fixes the guest's RAM with a memory backend; give it only -m"
    );
    let (mut fails, mut works) = (0, qemu::ram_bytes(&qemu())?.div_ceil(MIB));
    let (mut interrupts, mut slowest, mut mib) = (Interrupts::catch()?, None::<Duration>, works);
    let mut passes = 0;
    while mib > fails {
        let patience = slowest.map_or(check.patience, |time| {
            (PATIENCE_FACTOR * time).max(LEAST_PATIENCE).min(check.patience)
        });
        let start = Instant::now();
        let trial = Trial {
            mib,
            failure: check.boot(
                qemu().args(["-m", &format!("{mib}M")]),
                patience,
                &mut interrupts,
            )?,
        };
        match &trial.failure {
            Some(failure) if mib == works => bail!(
                "the guest does not pass with the {mib} MiB that the command gives it: {failure}"
            ),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_cut_short_comes_with_the_one_before() {
        let last_words =
            |text: &str| Output { tail: text.into(), ..Output::new().unwrap() }.last_words("its");
        assert_eq!(last_words("up\r\nfull\r\n\r\n1:M"), r#"; its last line was "full\n1:M""#);
        assert_eq!(last_words("up\nfull\n\n"), r#"; its last line was "full""#);
        assert_eq!(last_words("login: "), r#"; its last line was "login:""#);
        assert_eq!(last_words("\r\n"), "");
    }
}
