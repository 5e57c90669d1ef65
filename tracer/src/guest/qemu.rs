//! Reads and adds to the user's QEMU command.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;

pub(super) const MIB: u64 = 1 << 20;

pub(super) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().map_or(OsStr::new(""), OsString::as_os_str));
    command.args(words.iter().skip(1));
    command
}

/// That device ends QEMU at once, whatever `-no-shutdown` says.
pub(super) fn without_exit_device(words: &[OsString]) -> Vec<OsString> {
    let starts_one = |index: usize| match &words[index..] {
        [option, value, ..] if option == "-device" || option == "--device" => {
            value.as_encoded_bytes().starts_with(b"isa-debug-exit")
        }
        _ => false,
    };
    let kept = (0..words.len()).filter(|&it| !starts_one(it) && !starts_one(it.saturating_sub(1)));
    kept.map(|index| words[index].clone()).collect()
}

/// Of the last such option. QEMU takes one dash or two.
pub(super) fn value_of<'a>(command: &'a Command, name: &str) -> Option<&'a OsStr> {
    let is_named = |option: &OsStr| {
        option
            .to_str()
            .and_then(|option| option.strip_prefix('-'))
            .is_some_and(|option| option.strip_prefix('-').unwrap_or(option) == name)
    };
    let pairs = command.get_args().zip(command.get_args().skip(1));
    pairs.filter(|(option, _)| is_named(option)).last().map(|(_, value)| value)
}

/// As QEMU reads `-m`: a number is MiB, and suffixes are binary.
fn parse_ram(value: &str) -> Option<u64> {
    let size = value
        .split(',')
        .find_map(|part| part.strip_prefix("size=").or((!part.contains('=')).then_some(part)))?;
    let (number, unit) =
        size.split_at(size.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(size.len()));
    let power = ["b", "k", "m", "g", "t"]
        .iter()
        .position(|name| name.eq_ignore_ascii_case(if unit.is_empty() { "m" } else { unit }))?;
    let bytes = number.parse::<f64>().ok()? * 1024f64.powi(power as i32);
    Some((bytes as u64).checked_next_multiple_of(8192)?).filter(|&bytes| bytes > 0)
}

/// There is no default, since a wrapper may set a size that is not seen here.
pub(super) fn ram_bytes(command: &Command) -> Result<u64> {
    let value = value_of(command, "m")
        .context("the size of the guest's RAM is needed; add -m to the command")?;
    value
        .to_str()
        .and_then(parse_ram)
        .with_context(|| format!("cannot read `-m {}` as a size", value.display()))
}

/// Whether the command says what backs the guest's RAM, and so fixes its size too.
pub(super) fn has_memory_backend(command: &Command) -> bool {
    command.get_args().any(|argument| argument.to_string_lossy().contains("memory-backend="))
        || ["numa", "mem-path"].iter().any(|name| value_of(command, name).is_some())
}

pub(super) fn kernel(command: &Command) -> Option<PathBuf> {
    Some(command.get_current_dir().unwrap_or(".".as_ref()).join(value_of(command, "kernel")?))
}

/// The kernel, or the same with symbols if that lies beside it as Unikraft leaves it.
pub(super) fn symbol_file(command: &Command) -> Option<PathBuf> {
    let kernel = kernel(command)?;
    [kernel.with_added_extension("dbg"), kernel]
        .into_iter()
        .find_map(|path| path.canonicalize().ok())
}

/// A guest that resets ends instead, and QEMU dies with the thread that starts it.
pub(super) fn keep_on_leash(command: &mut Command) -> Result<()> {
    ensure!(
        !command.get_args().any(|argument| argument == "-daemonize" || argument == "--daemonize"),
        "QEMU must stay in the foreground; leave out -daemonize"
    );
    command.arg("-no-reboot");
    // SAFETY: prctl is async-signal-safe, and the closure neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ram_is_read_as_qemu_reads_it() {
        let ram = |arguments: &str| ram_bytes(Command::new("qemu").args(arguments.split(' '))).ok();
        let cases =
            [("-m 64", 64), ("-m 1g --m 1.5G", 1536), ("-m slots=2,size=512M,maxmem=1G", 512)];
        for (arguments, mib) in cases {
            assert_eq!(ram(arguments), Some(mib * MIB), "{arguments}");
        }
        assert_eq!([ram("-m lots"), ram("-m 0"), ram("-M q35")], [None; 3]);
    }
}
