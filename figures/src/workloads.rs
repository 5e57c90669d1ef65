//! The programs, each recorded on a training input and a held-out one.
//!
//! A program is a file in `scripts`, which takes one of these commands. `INPUT` is `training`,
//! `held-out`, or `timed`: the held-out input, cut down if a run on it takes much over a second. A
//! threaded program also takes `crowded`: the timed input with four times the threads.
//!
//! - `prepare` makes its inputs in the current folder.
//! - `run INPUT WRAPPER...` runs the program as the last arguments of the wrapper, and prints its
//!   answers. A server replaces the script's process, and listens on `$PORT` of the loopback address.
//! - `client INPUT` gives a server a fixed job, and prints its answers.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use heapsmith_bench::{Plan, Turning};
use heapsmith_runner::Drive;
use tempfile::TempDir;

use crate::cache;
use crate::commands::{EXAMPLES, INPUTS, heapsmith, output_of, plan_of, script, within};

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Workload {
    Sqlite,
    Speedtest1,
    Redis,
    CPython,
    Nginx,
    Memcached,
    Cxx,
    /// A log in Android's format, with no program to run.
    Android,
    Xmllint,
    Xalan,
    Lua,
    Jq,
    Gawk,
    Povray,
    Dot,
    Cppcheck,
    Uncrustify,
    Perl,
    Z3,
    Ruby,
    Sassc,
    Yosys,
    Rustfmt,
    Pipeline,
    Table,
    Churn,
    Pool,
    Buffers,
    Ripgrep,
    Lld,
    Xz,
    Rocksdb,
}

pub struct Recorded {
    pub workload: Workload,
    /// Has both traces and the program's inputs, and outlasts the benchmark.
    pub home: PathBuf,
    /// For files that need not last.
    pub folder: TempDir,
}

impl Recorded {
    pub fn training(&self) -> PathBuf {
        self.home.join("training.hst")
    }

    pub fn held_out(&self) -> PathBuf {
        self.home.join("held-out.hst")
    }

    /// For the `timed` input, with the program as the last arguments of `wrapper`.
    pub fn plan(&self, wrapper: &[&str]) -> Result<Plan> {
        self.plan_for("timed", wrapper)
    }

    pub fn plan_for(&self, input: &str, wrapper: &[&str]) -> Result<Plan> {
        let mut plan =
            plan_of(self.workload.command(&self.home)?.args(["run", input]).args(wrapper));
        // It removes a file that it has not made, which looks like sharing one.
        if self.workload == Workload::Cppcheck {
            plan.turning = Turning::Always;
        }
        plan.drive = self.workload.client(input).map(|client| Drive::new(&client));
        Ok(plan)
    }
}

impl Workload {
    pub fn script(self) -> PathBuf {
        match self {
            Self::Pipeline | Self::Table | Self::Churn | Self::Pool | Self::Buffers => {
                script("threads")
            }
            _ => script(&self.to_string()),
        }
    }

    pub fn is_server(self) -> bool {
        matches!(self, Self::Redis | Self::Nginx | Self::Memcached)
    }

    /// Its script, as yet without arguments.
    fn command(self, home: &Path) -> Result<Command> {
        let mut command = within(home, &[self.script()])?;
        command.env("SCRIPT", self.script()).env("WORKLOAD", self.to_string());
        Ok(command)
    }

    /// For a server, the shell command that drives it.
    fn client(self, input: &str) -> Option<String> {
        self.is_server().then(|| format!("\"$SCRIPT\" client {input}"))
    }

    /// An unrelated program, whose allocator is the untrained one for this.
    pub fn stranger(self) -> Self {
        match self {
            Self::Sqlite => Self::CPython,
            Self::Speedtest1 | Self::Android => Self::Redis,
            Self::Redis => Self::Cxx,
            Self::Nginx => Self::Speedtest1,
            Self::Memcached | Self::Cxx => Self::Nginx,
            _ => Self::Sqlite,
        }
    }

    /// The files that decide its traces.
    fn sources(self) -> Vec<PathBuf> {
        let (folder, names): (_, &[&str]) = match self {
            Self::Sqlite => (EXAMPLES, &["sqlite/workload.sh"]),
            Self::Redis => (EXAMPLES, &["redis/client.sh"]),
            Self::CPython => (INPUTS, &["parse.py"]),
            Self::Nginx => (INPUTS, &["nginx_requests.py", "send.py"]),
            Self::Memcached => (INPUTS, &["memcached_requests.py", "send.py"]),
            Self::Cxx => (INPUTS, &["training.cpp", "held-out.cpp"]),
            Self::Speedtest1 | Self::Android | Self::Cppcheck | Self::Uncrustify => (INPUTS, &[]),
            Self::Xmllint => (INPUTS, &["catalogue.awk"]),
            Self::Xalan => (INPUTS, &["catalogue.awk", "report.xsl"]),
            Self::Lua => (INPUTS, &["graph.lua"]),
            Self::Jq => (INPUTS, &["orders.awk"]),
            Self::Gawk => (INPUTS, &["pairs.awk"]),
            Self::Povray => (INPUTS, &["yard.pov"]),
            Self::Pipeline | Self::Table | Self::Churn | Self::Pool | Self::Buffers => {
                (INPUTS, &["threads.c"])
            }
            Self::Ripgrep | Self::Lld | Self::Rocksdb | Self::Rustfmt => (INPUTS, &[]),
            Self::Xz => (INPUTS, &["orders.awk", "catalogue.awk"]),
            Self::Perl => (INPUTS, &["index.pl"]),
            Self::Z3 => (INPUTS, &["schedule.awk"]),
            Self::Ruby => (INPUTS, &["orders.awk", "ledger.rb"]),
            Self::Sassc => (INPUTS, &["theme.awk"]),
            Self::Yosys => (INPUTS, &["datapath.awk"]),
            Self::Dot => (INPUTS, &["flow.awk"]),
        };
        names.iter().map(|name| Path::new(folder).join(name)).chain([self.script()]).collect()
    }

    pub fn record(self) -> Result<Recorded> {
        self.record_as(&self.to_string(), "held-out", &["--no-stacks"])
    }

    /// Its inputs, with no traces.
    pub fn prepare(self) -> Result<Recorded> {
        self.cached(&format!("{self}-inputs"), &self.sources(), |home| {
            output_of(self.command(home)?.arg("prepare")).map(drop)
        })
    }

    /// With stacks and sampled accesses. The held-out trace is of the `timed` input.
    pub fn record_accesses(self) -> Result<Recorded> {
        self.record_as(&format!("{self}-accesses"), "timed", &["--accesses", "sampled"])
    }

    fn record_as(self, name: &str, held_out: &str, options: &[&str]) -> Result<Recorded> {
        self.cached(name, &self.sources(), |home| {
            output_of(self.command(home)?.arg("prepare"))?;
            self.record_one(home, "training", "training.hst", options)?;
            self.record_one(home, held_out, "held-out.hst", options)
        })
    }

    pub fn import(self, log: &Path) -> Result<Recorded> {
        let log = std::path::absolute(log)?;
        self.cached(&self.to_string(), &[self.script(), log.clone()], |home| {
            output_of(self.command(home)?.arg(&log)).map(drop)
        })
    }

    fn cached(
        self,
        name: &str,
        sources: &[PathBuf],
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Recorded> {
        let home = cache::folder(name, sources, fill)?;
        Ok(Recorded { workload: self, home, folder: TempDir::new()? })
    }

    fn record_one(self, home: &Path, input: &str, trace: &str, options: &[&str]) -> Result<()> {
        let mut command = self.command(home)?;
        command.args(["run", input, "timeout", "600", heapsmith(), "record", "--one-trace"]);
        command.args(["-o", trace]).args(options);
        if let Some(client) = self.client(input) {
            command.args(["--drive", &client]);
        }
        output_of(command.arg("--")).map(drop)
    }
}
