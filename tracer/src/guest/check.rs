//! What a guest must do to pass, and the boots that hold it to that.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use heapsmith_runner::{Drive, Interrupts};

use super::console::Console;
use super::image::GuestImage;
use super::monitor::{Clock, Monitor};
use super::qemu;
use super::record::record_guest;
use super::run::Run;
use crate::{Channel, Options, Recording, Tracer};

/// QEMU's exit status says nothing: it is 0 after a crash too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuestCheck {
    /// For a server: how to put it to work. The client must succeed.
    pub drive: Option<Drive>,
    /// Text that must appear in QEMU's output, or in that client's.
    pub expect: Option<String>,
    /// A shell command that must succeed while the guest runs. It starts once that text has appeared,
    /// and is tried again until it does.
    pub client: Option<String>,
    /// The most time for one boot.
    pub patience: Duration,
    /// How many boots in a row must pass, for a size of RAM.
    pub boots: NonZero<u32>,
}

/// A boot that passed, in the units of its [`Clock`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuestRun {
    /// Whether it ran without KVM.
    pub is_emulated: bool,
    /// From the image's entry to `main`, if that was seen.
    pub boot: Option<f64>,
    /// From there to the answer, or for as long as the client ran.
    pub workload: f64,
    /// The ends of what the client and the guest printed.
    pub outputs: [String; 2],
}

impl Default for GuestCheck {
    fn default() -> Self {
        Self {
            drive: None,
            expect: None,
            client: None,
            patience: Duration::from_secs(60),
            boots: NonZero::<u32>::MIN,
        }
    }
}

impl GuestCheck {
    fn expected(&self) -> &str {
        self.expect.as_deref().unwrap_or_default()
    }

    /// For a boot that may well hang, once a good one has taken this long.
    pub fn patience_after(&self, good_boot: Duration) -> Duration {
        (4 * good_boot).max(Duration::from_secs(5)).min(self.patience)
    }

    /// The MiB of RAM that the command gives its guest. It fails if no boot could be checked, or
    /// be given less.
    pub fn ram_mib(&self, words: &[OsString]) -> Result<u64> {
        ensure!(
            !self.expected().is_empty() || self.client.is_some() || self.drive.is_some(),
            "there is nothing to check"
        );
        let command = qemu::command(words);
        ensure!(
            !qemu::has_memory_backend(&command),
            "the command fixes the guest's RAM with a memory backend; give it only -m"
        );
        Ok(qemu::ram_bytes(&command)?.div_ceil(qemu::MIB))
    }

    /// Fails with a [`GuestFailure`](super::GuestFailure) if the guest does not pass.
    pub(super) fn boot(
        &self,
        command: Command,
        patience: Duration,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        let mut run = Run::start(command, None, self.expected(), patience, interrupts)?;
        if let Some(drive) = &self.drive {
            run.await_readiness(drive)?;
            run.drive(drive)?;
        }
        run.await_answer()?;
        let mut clients = self.client.iter();
        clients.try_for_each(|script| run.await_success(script, "the check had not succeeded"))
    }

    /// Boots the image once. It fails with a [`GuestFailure`](super::GuestFailure) if that does not pass.
    /// After the answer it reads on, as long as patience lasts, until the outputs are `enough`.
    pub fn measure(
        &self,
        image: &GuestImage,
        clock: Clock,
        enough: &dyn Fn(&[String; 2]) -> bool,
    ) -> Result<GuestRun> {
        let mut command = qemu::command(&qemu::without_exit_device(&image.qemu));
        let monitor = Monitor::add_to(&mut command, image, clock, self.patience)?;
        let interrupts = &mut Interrupts::catch()?;
        let mut run =
            Run::start(command, Some(monitor), self.expected(), self.patience, interrupts)?;
        let now = |run: &mut Run| {
            let now = run.monitor.as_mut().expect("it was given one").now();
            now.context("QEMU exited before its clock was read, as an isa-debug-exit device in a script makes it")
        };
        let (start, end) = if let Some(drive) = &self.drive {
            run.await_readiness(drive)?;
            let start = now(&mut run)?;
            run.drive(drive)?;
            let end = now(&mut run)?;
            run.await_answer()?;
            (Some(start), end)
        } else {
            run.await_answer()?;
            (None, now(&mut run)?)
        };
        let outputs = run.await_outputs(enough)?;
        let Monitor { is_emulated, at_entry, at_main, .. } = run.monitor.expect("it was given one");
        Ok(GuestRun {
            is_emulated,
            boot: at_main.map(|at_main| at_main - at_entry),
            workload: end - start.or(at_main).unwrap_or(at_entry),
            outputs,
        })
    }

    /// Records a guest that has the recorder built in, until it has answered or its client has succeeded.
    pub fn record(&self, words: &[OsString], channel: Channel, trace: &Path) -> Result<Recording> {
        let options = Options {
            drive: self.drive.clone().map(|mut drive| {
                drive.patience = self.patience;
                drive
            }),
            tracer: Tracer::Qemu,
            channel,
            guest_patience: self.patience,
            ..Options::default()
        };
        let mut console = Console::expecting(self.expected())?;
        let recording = record_guest(qemu::command(words), trace, &options, Some(&mut console))?;
        console.look()?;
        // A server is stopped as soon as its client has succeeded, which may be before it answers.
        let trouble = match self.drive {
            Some(_) => recording.trouble.clone(),
            None => (!console.has_answered()).then(|| "the text did not appear".to_owned()),
        };
        match trouble {
            Some(trouble) => anyhow::bail!("{trouble}{}", console.last_words("its")),
            None => Ok(recording),
        }
    }
}
