//! Runs a server for as long as a client keeps it busy.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::sys::signal::Signal;

use crate::process::is_terminated;
use crate::{Group, Interrupts, POLL};

/// How long a client may outlive its server, as it does when it ends with a shutdown command.
const CLIENT_GRACE: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// How to put a server to work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Drive {
    /// A shell command, run once the server is ready.
    pub client: String,
    /// A shell command that succeeds once the server is ready. Without one, it is ready when it
    /// listens on a socket.
    pub ready: Option<String>,
    /// How long the server may take to become ready, and again to stop.
    pub patience: Duration,
    /// Discard the client's standard output.
    pub quiet: bool,
    /// Where [`run`](Self::run) starts the client, if not in this process's folder.
    pub folder: Option<PathBuf>,
    /// What it adds to the client's environment.
    pub variables: Vec<(OsString, OsString)>,
}

/// How a command ended, and why that was not as planned, if it was not.
pub struct Ending {
    /// When driven, success means that client and server both ended well.
    pub status: ExitStatus,
    /// In a sentence.
    pub trouble: Option<String>,
}

impl Drive {
    /// Drives with `client`, waiting up to 30 seconds for the server to listen.
    pub fn new(client: &str) -> Self {
        Self {
            client: client.to_owned(),
            ready: None,
            patience: Duration::from_secs(30),
            quiet: false,
            folder: None,
            variables: Vec::new(),
        }
    }

    /// Starts the server, runs the client, and stops the server, which may have become a daemon.
    pub fn run(&self, server: &mut Command, interrupts: &mut Interrupts) -> Result<Ending> {
        let mut client = shell(&self.client);
        client.envs(self.variables.iter().cloned());
        if let Some(folder) = &self.folder {
            client.current_dir(folder);
        }
        self.run_with(server, &mut client, &|| true, interrupts)
    }

    /// The same with any command for the client. Without a probe, a server that listens is ready
    /// only once it `has_settled` too.
    pub fn run_with(
        &self,
        server: &mut Command,
        client: &mut Command,
        has_settled: &dyn Fn() -> bool,
        interrupts: &mut Interrupts,
    ) -> Result<Ending> {
        let mut server = Group::spawn(server)?;
        if let Err(error) = self.await_readiness(&mut server, has_settled, interrupts) {
            self.stop(server, interrupts)?;
            return Err(error);
        }
        if self.quiet {
            client.stdout(Stdio::null());
        }
        let client = Self::run_client(client, &mut server, interrupts)?;
        let server = self.stop(server, interrupts)?;
        let status = if server.status.success() { client.status } else { server.status };
        let troubles = server.trouble.into_iter().chain(client.trouble);
        Ok(Ending { status, trouble: troubles.reduce(|one, other| format!("{one}, and {other}")) })
    }

    fn await_readiness(
        &self,
        server: &mut Group,
        has_settled: &dyn Fn() -> bool,
        interrupts: &mut Interrupts,
    ) -> Result<()> {
        let start = Instant::now();
        let mut probe: Option<Group> = None;
        loop {
            if let Some(status) = server.server_status()? {
                bail!("the server ended before it was ready ({status})");
            }
            if interrupts.take().is_some() {
                bail!("interrupted before the server was ready");
            }
            match (&self.ready, &mut probe) {
                (None, _) if has_settled() && server.is_listening() => {
                    return Ok(());
                }
                (None, _) => {}
                (Some(ready), None) => {
                    probe = Some(Group::spawn(
                        shell(ready).stdout(Stdio::null()).stderr(Stdio::null()),
                    )?)
                }
                (Some(_), Some(running)) => match running.status()? {
                    Some(status) if status.success() => return Ok(()),
                    Some(_) => probe = None,
                    None => {}
                },
            }
            if start.elapsed() > self.patience {
                let sign = if self.ready.is_some() {
                    "the --ready command never succeeded"
                } else if server.is_listening() {
                    "it never stopped allocating"
                } else {
                    "it listens on no socket"
                };
                bail!(
                    "the server was not ready after {:?}: {sign} (see --ready and --patience)",
                    self.patience
                );
            }
            std::thread::sleep(PROBE_INTERVAL);
        }
    }

    fn run_client(
        client: &mut Command,
        server: &mut Group,
        interrupts: &mut Interrupts,
    ) -> Result<Ending> {
        let mut client = Group::spawn(client)?;
        let status = loop {
            if let Some(status) = client.status()? {
                break status;
            }
            if let Some(interrupt) = interrupts.take() {
                client.dismiss(interrupts)?;
                let status = ExitStatus::from_raw(interrupt as i32);
                return Ok(Ending {
                    status,
                    trouble: Some("interrupted before the client finished".into()),
                });
            }
            if server.server_status()?.is_some() {
                let Some(status) = client.wait(CLIENT_GRACE, interrupts)? else {
                    return Ok(failure("the server ended before the client finished".into()));
                };
                break status;
            }
            std::thread::sleep(POLL);
        };
        Ok(Ending {
            status,
            trouble: (!status.success()).then(|| format!("the --drive command failed ({status})")),
        })
    }

    fn stop(&self, mut server: Group, interrupts: &mut Interrupts) -> Result<Ending> {
        let was_running = server.server_status()?.is_none();
        server.signal(Signal::SIGTERM);
        let Some(status) = server.wait(self.patience, interrupts)? else {
            return Ok(failure("the server did not stop on SIGTERM and was killed".into()));
        };
        if status.success() || (was_running && is_terminated(status)) {
            return Ok(Ending { status: ExitStatus::default(), trouble: None });
        }
        Ok(Ending { status, trouble: Some(format!("the server failed ({status})")) })
    }
}

/// It reads nothing.
pub fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(Stdio::null());
    command
}

fn failure(trouble: String) -> Ending {
    Ending { status: ExitStatus::from_raw(1 << 8), trouble: Some(trouble) }
}
