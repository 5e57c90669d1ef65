//! A server on the loopback address, under its client's fixed job.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cache::within;
use crate::support::{Run, output_of};
use crate::workloads::Recorded;

const PATIENCE: Duration = Duration::from_secs(30);

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Server {
    fn check_alive(&mut self) -> Result<()> {
        self.0.try_wait()?.map_or(Ok(()), |status| anyhow::bail!("the server ended: {status}"))
    }

    fn await_listening(&mut self, port: u16) -> Result<()> {
        let start = Instant::now();
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            self.check_alive()?;
            ensure!(start.elapsed() < PATIENCE, "the server does not listen on port {port}");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// Lets it exit by itself, so that a wrapper can write its log.
    fn stop(&mut self) -> Result<()> {
        kill(Pid::from_raw(self.0.id().try_into()?), Signal::SIGTERM)?;
        let start = Instant::now();
        while self.0.try_wait()?.is_none() {
            ensure!(start.elapsed() < PATIENCE, "the server does not stop");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    fn peak_resident_mib(&mut self) -> Result<f64> {
        self.check_alive()?;
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kib.context("the server has no VmHWM")?.parse::<f64>()? / 1024.0)
    }
}

/// The client's time and output, and the server's memory. `wrapper` must end in `exec`.
pub fn measure(recorded: &Recorded, input: &str, wrapper: &[String]) -> Result<Run> {
    let (port, log_path) = (free_port()?, recorded.folder.path().join("server.log"));
    let script = |mode| {
        let mut command = Command::new(recorded.workload.script());
        within(&recorded.home, &mut command).args([mode, input]).env("PORT", port.to_string());
        command
    };
    let log = File::create(&log_path)?;
    let mut server =
        Server(script("run").args(wrapper).stdout(log.try_clone()?).stderr(log).spawn()?);
    let run = server.await_listening(port).and_then(|()| {
        let start = Instant::now();
        let output = output_of(&mut script("client"))?;
        let seconds = start.elapsed().as_secs_f64();
        let resident_mib = server.peak_resident_mib()?;
        server.stop()?;
        Ok(Run { seconds, resident_mib, output })
    });
    run.with_context(|| format!("its log: {}", fs::read_to_string(log_path).unwrap_or_default()))
}
