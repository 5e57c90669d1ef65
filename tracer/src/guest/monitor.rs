//! Reads a guest's clock through QEMU's monitor. Its debugger's stub stops the guest at the two ends
//! of the boot, so the image needs no code for that.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde_json::{Value, json};

use super::image::GuestImage;
use super::qemu;

/// What a run is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// Those that the guest has executed. Only software emulation counts them.
    Instructions,
    /// The host's.
    Seconds,
}

pub(super) struct Monitor {
    qmp: BufReader<UnixStream>,
    debugger: BufReader<UnixStream>,
    clock: Clock,
    /// None until QEMU has been told to start the guest.
    start: Option<Instant>,
    /// Whether an event has come since the last look at the guest's state.
    has_news: bool,
    /// The breakpoints, each until it is reached.
    entry: Option<u64>,
    main: Option<u64>,
    pub is_emulated: bool,
    /// The clock when the firmware handed over; 0 if that was not seen.
    pub at_entry: f64,
    pub at_main: Option<f64>,
}

/// Gives QEMU one end of a new connection as a character device.
fn connect(command: &mut Command, id: &str, patience: Duration) -> Result<BufReader<UnixStream>> {
    let (ours, its) = UnixStream::pair()?;
    ours.set_read_timeout(Some(patience.max(Duration::from_secs(1))))?;
    command.args(["-chardev", &format!("socket,id={id},fd={}", its.as_raw_fd())]);
    // SAFETY: fcntl is async-signal-safe, and the closure neither allocates nor locks.
    unsafe {
        command.pre_exec(move || Ok(fcntl(&its, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?))
    };
    Ok(BufReader::new(ours))
}

/// From the monitor's `info registers`, for x86 in any mode or AArch64.
fn program_counter(registers: &str) -> Option<u64> {
    let mut values = registers.split_whitespace().filter_map(|word| word.split_once('='));
    let (_, digits) = values.find(|(name, _)| ["RIP", "EIP", "PC"].contains(name))?;
    u64::from_str_radix(digits, 16).ok()
}

impl Monitor {
    /// The command holds QEMU's ends, so drop it once it has been started.
    pub fn add_to(
        command: &mut Command,
        image: &GuestImage,
        clock: Clock,
        patience: Duration,
    ) -> Result<Self> {
        let qmp = connect(command, "heapsmith-qmp", patience)?;
        let debugger = connect(command, "heapsmith-gdb", patience)?;
        command.args([
            "-mon",
            "chardev=heapsmith-qmp,mode=control",
            "-gdb",
            "chardev:heapsmith-gdb",
        ]);
        // QEMU must wait for the breakpoints, and outlive the guest to be asked for the count.
        command.args(["-S", "-no-shutdown"]);
        if clock == Clock::Instructions && qemu::value_of(command, "icount").is_none() {
            command.args(["-icount", "shift=0"]);
        }
        Ok(Self {
            qmp,
            debugger,
            clock,
            start: None,
            has_news: false,
            entry: image.entry.filter(|_| image.entry != image.main),
            main: image.main,
            is_emulated: true,
            at_entry: 0.0,
            at_main: None,
        })
    }

    fn execute(&mut self, name: &str) -> Result<Value> {
        self.request(&json!({ "execute": name }))
    }

    fn request(&mut self, request: &Value) -> Result<Value> {
        self.qmp.get_mut().write_all(request.to_string().as_bytes())?;
        loop {
            let mut line = String::new();
            ensure!(self.qmp.read_line(&mut line)? > 0, "QEMU closed its monitor");
            let mut message: Value = serde_json::from_str(&line)?;
            if let Some(error) = message["error"]["desc"].as_str() {
                bail!("QEMU refused {}: {error}", request["execute"]);
            }
            if let Some(answer) = message.get_mut("return") {
                return Ok(answer.take());
            }
            self.has_news = true;
        }
    }

    /// In GDB's remote protocol. The guest must be stopped, or the first byte would stop it.
    fn set_breakpoint(&mut self, address: u64, is_set: bool) -> Result<()> {
        let request = format!("{}1,{address:x},1", if is_set { 'Z' } else { 'z' });
        let checksum = request.bytes().fold(0, u8::wrapping_add);
        self.debugger.get_mut().write_all(format!("${request}#{checksum:02x}").as_bytes())?;
        loop {
            let mut packet = Vec::new();
            self.debugger.skip_until(b'$')?;
            self.debugger.read_until(b'#', &mut packet)?;
            match &packet[..] {
                b"OK#" => return Ok(()),
                // These tell of earlier stops.
                [b'T' | b'S', ..] => {}
                _ => bail!("QEMU cannot stop the guest at {address:#x}"),
            }
        }
    }

    fn start_guest(&mut self) -> Result<()> {
        self.execute("qmp_capabilities")?;
        self.is_emulated = self.execute("query-kvm")?["enabled"] != true;
        for address in [self.entry, self.main].into_iter().flatten() {
            self.set_breakpoint(address, true)?;
        }
        self.start = Some(Instant::now());
        self.execute("cont").map(drop)
    }

    fn read_clock(&mut self) -> Result<f64> {
        match self.clock {
            Clock::Seconds => Ok(self.start.map_or(0.0, |start| start.elapsed().as_secs_f64())),
            Clock::Instructions => {
                self.execute("query-replay")?["icount"].as_f64().context("QEMU gave no count")
            }
        }
    }

    /// Takes the guest past its breakpoints. Returns false once it has stopped for good.
    pub fn follow(&mut self) -> Result<bool> {
        if self.start.is_none() {
            self.start_guest()?;
        }
        let mut socket = [PollFd::new(self.qmp.get_ref().as_fd(), PollFlags::POLLIN)];
        let has_input =
            !self.qmp.buffer().is_empty() || poll(&mut socket, PollTimeout::ZERO) != Ok(0);
        if !(std::mem::take(&mut self.has_news) || has_input) {
            return Ok(true);
        }
        match self.execute("query-status")?["status"].as_str() {
            Some("running") => Ok(true),
            Some("debug") => self.pass_breakpoint().map(|()| true),
            _ => Ok(false),
        }
    }

    /// A loader may start a kernel elsewhere than at its entry, so the first stop may be at `main`.
    fn pass_breakpoint(&mut self) -> Result<()> {
        let now = self.read_clock()?;
        let request = json!({
            "execute": "human-monitor-command",
            "arguments": { "command-line": "info registers" },
        });
        let place = program_counter(self.request(&request)?.as_str().unwrap_or_default());
        let is_at = |address: &mut u64| place == Some(*address);
        let main = self.main.take_if(is_at);
        match main {
            Some(_) => self.at_main = Some(now),
            None => self.at_entry = now,
        }
        let reached = Vec::from_iter(self.entry.take().into_iter().chain(main));
        ensure!(
            !reached.is_empty(),
            "the guest stopped for a debugger, at neither its entry nor main"
        );
        reached.into_iter().try_for_each(|address| self.set_breakpoint(address, false))?;
        self.execute("cont").map(drop)
    }

    /// The clock now.
    pub fn now(&mut self) -> Result<f64> {
        // The count is up to date only while the guest stands still.
        let pauses = self.clock == Clock::Instructions
            && self.execute("query-status")?["status"] == "running";
        if pauses {
            self.execute("stop")?;
        }
        let now = self.read_clock()?;
        if pauses && self.execute("query-status")?["status"] == "paused" {
            self.execute("cont")?;
        }
        Ok(now)
    }
}
