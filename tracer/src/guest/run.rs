//! One boot of a guest, from QEMU's start until it has passed or failed.

use std::fmt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use heapsmith_runner::{Drive, Group, Interrupts, shell};

use super::console::Console;
use super::monitor::Monitor;
use super::qemu;

/// A guest that works on after its answer is counted for about this much too long.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// For a client to end after its guest, as it does after a shutdown command, and for QEMU to exit.
const GRACE: Duration = Duration::from_secs(2);
/// QEMU listens on a forwarded port long before the guest does. A guest is taken to be up once QEMU
/// has used less than the first of these in the second.
const IDLE: (Duration, Duration) = (Duration::from_millis(100), Duration::from_millis(500));

/// Why a guest did not pass. Any other error is not the guest's.
#[derive(Debug)]
pub struct GuestFailure(pub String);

impl fmt::Display for GuestFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for GuestFailure {}

pub(super) struct Run<'a> {
    qemu: Group,
    pub console: Console,
    pub client_console: Console,
    pub monitor: Option<Monitor>,
    /// How the guest ended, once it has.
    ending: Option<String>,
    start: Instant,
    latest_output: Instant,
    patience: Duration,
    interrupts: &'a mut Interrupts,
}

impl<'a> Run<'a> {
    pub fn start(
        mut command: Command,
        monitor: Option<Monitor>,
        expected: &str,
        patience: Duration,
        interrupts: &'a mut Interrupts,
    ) -> Result<Self> {
        let (console, client_console) =
            (Console::expecting(expected)?, Console::expecting(expected)?);
        qemu::keep_on_leash(console.catch(&mut command)?)?;
        let (qemu, start) = (Group::spawn(&mut command)?, Instant::now());
        Ok(Self {
            qemu,
            console,
            client_console,
            monitor,
            ending: None,
            start,
            latest_output: start,
            patience,
            interrupts,
        })
    }

    fn look_for_ending(&mut self) -> Result<Option<String>> {
        let status = match (self.qemu.status()?, self.monitor.as_mut().map(Monitor::follow)) {
            (None, Some(Ok(false))) => return Ok(Some("the guest stopped".into())),
            // Its last words will say more than the broken connection does.
            (None, Some(Err(error))) => Some(self.qemu.wait(GRACE, self.interrupts)?.ok_or(error)?),
            (status, _) => status,
        };
        Ok(status.map(|status| format!("QEMU ended ({status})")))
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let (guest, client) = (&self.console, &self.client_console);
        let words = guest.last_words("the guest's") + &client.last_words("the client's");
        GuestFailure(format!("{what}{words}")).into()
    }

    /// Fails with `lack` if the guest ends first, or patience runs out.
    fn until(
        &mut self,
        lack: &str,
        mut is_done: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        loop {
            if self.ending.is_none() {
                self.ending = self.look_for_ending()?;
            }
            if self.console.look()? | self.client_console.look()? {
                self.latest_output = Instant::now();
            }
            if is_done(self)? {
                return Ok(());
            }
            if let Some(ending) = &self.ending {
                return Err(self.failure(&format!("{lack} when {ending}")));
            }
            if self.start.elapsed() > self.patience {
                return Err(self.failure(&format!("{lack} after {:.0?}", self.patience)));
            }
            ensure!(self.interrupts.take().is_none(), "interrupted");
            std::thread::sleep(LOOK_INTERVAL);
        }
    }

    pub fn await_answer(&mut self) -> Result<()> {
        self.until("the text had not appeared", |run| {
            Ok(run.console.has_answered() || run.client_console.has_answered())
        })
    }

    /// The ends of what the client and the guest have printed. A figure may follow the answer, or be
    /// only half printed, so they are taken after a pause.
    pub fn await_outputs(&mut self, enough: &dyn Fn(&[String; 2]) -> bool) -> Result<[String; 2]> {
        let (deadline, mut outputs) = (self.start + self.patience, Default::default());
        let mut latest_reading = Instant::now();
        self.patience += 2 * GRACE;
        self.until("", |run| {
            let (is_silent, waited) =
                (run.latest_output.elapsed() > RETRY_INTERVAL, latest_reading.elapsed());
            if run.ending.is_none() && waited < if is_silent { RETRY_INTERVAL } else { GRACE } {
                return Ok(false);
            }
            outputs = [run.client_console.end()?, run.console.end()?];
            latest_reading = Instant::now();
            Ok(run.ending.is_some() || latest_reading > deadline || enough(&outputs))
        })?;
        Ok(outputs)
    }

    fn start_client(&self, script: &str) -> Result<Group> {
        Group::spawn(self.client_console.catch(&mut shell(script))?)
    }

    /// Runs it again and again until it succeeds.
    pub fn await_success(&mut self, script: &str, lack: &str) -> Result<()> {
        let mut client = self.start_client(script)?;
        self.until(lack, |run| match client.status()? {
            Some(status) if !status.success() => {
                std::thread::sleep(RETRY_INTERVAL);
                client = run.start_client(script)?;
                Ok(false)
            }
            status => Ok(status.is_some()),
        })
    }

    pub fn await_readiness(&mut self, drive: &Drive) -> Result<()> {
        if let Some(probe) = &drive.ready {
            self.await_success(probe, "the --ready command had not succeeded")?;
            // What the probe printed is no answer.
            self.client_console = self.client_console.afresh()?;
            return Ok(());
        }
        let mut earlier = (Duration::ZERO, Instant::now());
        self.until("the guest had not become idle (see --ready)", |run| {
            if earlier.1.elapsed() < IDLE.1 || run.ending.is_some() {
                return Ok(false);
            }
            let used = run.qemu.cpu_time();
            Ok(used.saturating_sub(std::mem::replace(&mut earlier, (used, Instant::now())).0)
                < IDLE.0)
        })
    }

    /// It gets one try, since a second would find the guest changed.
    pub fn drive(&mut self, drive: &Drive) -> Result<()> {
        let (mut client, mut status) = (self.start_client(&drive.client)?, None);
        self.until("the --drive command had not finished", |run| {
            status = match run.ending {
                Some(_) => client.wait(GRACE, run.interrupts)?,
                None => client.status()?,
            };
            Ok(status.is_some())
        })?;
        self.client_console.look()?;
        match status.filter(|status| !status.success()) {
            Some(status) => Err(self.failure(&format!("the --drive command failed ({status})"))),
            None => Ok(()),
        }
    }
}
