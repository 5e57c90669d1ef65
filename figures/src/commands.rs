//! Builds `heapsmith`, and runs it and other commands.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use heapsmith_bench::{Input, Measurement, Plan};
use heapsmith_simulator::Contender;
use serde_json::Value;

pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
pub const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/inputs");

static HEAPSMITH: OnceLock<String> = OnceLock::new();

/// Has cargo bring the binary up to date, in the profile that this benchmark was built in.
pub fn build_heapsmith() -> Result<()> {
    // This program is TARGET/PROFILE/deps/figures-HASH.
    let own = std::env::current_exe()?;
    let folder = own.ancestors().nth(2).context("run this through `cargo bench`")?;
    let profile = folder.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--bin=heapsmith"]).arg("--profile").arg(profile);
    cargo.arg("--target-dir").arg(folder.with_file_name(""));
    cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let messages = output_of(cargo.current_dir(env!("CARGO_MANIFEST_DIR")))?;
    let binary = messages.lines().find_map(|line| {
        Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.to_owned())
    });
    let binary = binary.context("cargo built no binary")?;
    HEAPSMITH.get_or_init(|| binary);
    Ok(())
}

/// The path of the binary.
pub fn heapsmith() -> &'static str {
    HEAPSMITH.get().expect("it is built first")
}

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scripts/{name}.sh"))
}

/// A program and its arguments, to run in `folder` with the variables that the scripts need.
pub fn within(folder: &Path, words: &[impl AsRef<OsStr>]) -> Result<Command> {
    let free_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(folder).env("PORT", free_port.to_string());
    command.envs([("HEAPSMITH", heapsmith()), ("EXAMPLES", EXAMPLES), ("INPUTS", INPUTS)]);
    Ok(command)
}

/// For a command that is not timed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(String::from_utf8(output.stdout)?)
}

pub fn plan_of(command: &Command) -> Plan {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let mut plan = Plan::new(words.map(Into::into).collect(), Input::none());
    plan.folder = command.get_current_dir().map(Into::into);
    plan.variables =
        command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
    plan
}

/// One run, with nothing preloaded.
pub fn measure(command: &Command) -> Result<Measurement> {
    plan_of(command).run_once(&Contender::current()).with_context(|| format!("{command:?} failed"))
}

/// The results of `heapsmith compare`, one for each of `allocators`. None may give up.
pub fn compare(
    trace: &Path,
    allocators: &[impl AsRef<str>],
    options: &[&str],
) -> Result<Vec<Value>> {
    let mut command = Command::new(heapsmith());
    command.args(["compare", "--json"]).arg(trace).args(options);
    command.args(allocators.iter().map(|name| format!("--allocators={}", name.as_ref())));
    let mut found: Value = serde_json::from_str(&output_of(&mut command)?)?;
    let results: Vec<Value> = serde_json::from_value(found["results"].take())?;
    for result in &results {
        ensure!(result["failure"].is_null(), "an allocator gave up on {trace:?}: {result}");
    }
    Ok(results)
}

/// How `--allocators` names real code.
pub fn argument_for(contender: &Contender) -> Result<String> {
    Ok(match contender.preload()? {
        Some(library) if library.is_absolute() => format!("lib:{}", library.display()),
        _ => contender.name().to_owned(),
    })
}

/// A number in a result of [`compare`].
pub fn figure(result: &Value, name: &str) -> Result<f64> {
    result[name].as_f64().with_context(|| format!("no {name} in {result}"))
}
