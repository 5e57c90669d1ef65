//! `heapsmith record` and `heapsmith recorder`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use heapsmith_reports::command_line;
use heapsmith_tracer::{
    Accesses, Channel, Drive, DynamoRio, GuestKind, Options, Recording, Service, Tracer,
    needs_dynamorio, preload_paused, record_window,
};

use crate::arguments::{self, RecordArguments, RecorderArguments, Target};
use crate::output::guard::parts_of;
use crate::output::{print, tell};
use crate::process::exit::end_as;
use crate::process::supervision::prepare;

const OTHER_TRACES_NAMED: usize = 4;

pub fn run(arguments: RecordArguments) -> Result<ExitCode> {
    let mut options = Options::default();
    options.stack_depth =
        if arguments.no_stacks { 0 } else { arguments.stack_depth.unwrap_or(options.stack_depth) };
    options.real_usable_size = arguments.real_usable_size;
    options.other_traces = !arguments.one_trace;
    if let Some(id) = arguments.window.pid {
        let mut service = Service::find(id)?;
        service.trusts_seccomp = arguments.window.trust_seccomp;
        let duration = arguments.window.duration.unwrap_or(Duration::MAX);
        report(
            &record_window(&service, duration, &arguments.output, &options, &tell)?,
            &arguments.output,
        );
        return Ok(ExitCode::SUCCESS);
    }
    let mut command = Command::new(&arguments.command[0]);
    command.args(&arguments.command[1..]);
    if arguments.window.paused {
        preload_paused(&mut command)?;
        tell(&format!(
            "paused; open a window with: heapsmith record --pid {} --duration 30s",
            std::process::id()
        ));
        return Err(command.exec())
            .with_context(|| format!("cannot run `{}`", arguments.command[0].display()));
    }
    (options.tracer, options.accesses) = method(arguments.tracer, arguments.accesses);
    // The program may come after a wrapper, or inside a shell's command.
    let mut words = arguments.command.iter().flat_map(|word| parts_of(word));
    if arguments.tracer.is_none() && options.tracer == Tracer::Preload && words.any(needs_dynamorio)
    {
        options.tracer = Tracer::DynamoRio;
    }
    ensure!(
        arguments.channel.is_none() || options.tracer == Tracer::Qemu,
        "--channel is for --tracer qemu"
    );
    options.channel = channel(arguments.channel);
    options.guest_patience = arguments.patience.map_or(options.guest_patience, Duration::from_secs);
    options.drive = arguments.drive.map(|it| drive(&it, arguments.ready, arguments.patience));
    build_tracer(options.tracer);
    let recording = heapsmith_tracer::record_with(command, &arguments.output, &options, &tell)?;
    report(&recording, &arguments.output);
    Ok(end_as(recording.status))
}

fn report(recording: &Recording, output: &Path) {
    let (calls, program) = (recording.summary.calls(), command_line(&recording.command));
    let accesses = match recording.summary.accesses {
        0 => String::new(),
        count => format!(" and {count} accesses"),
    };
    tell(&format!("recorded {calls} calls{accesses} of `{program}` in {}", output.display()));
    remarks(recording).for_each(|remark| tell(&remark));
}

/// Builds what `tracer` needs, if that is possible and has not been done.
pub fn build_tracer(tracer: Tracer) {
    if tracer == Tracer::DynamoRio
        && let Ok(dynamorio) = DynamoRio::find()
        && !dynamorio.is_built()
    {
        prepare(|| dynamorio.build(&tell).map(drop));
    }
}

pub fn channel(given: Option<arguments::Channel>) -> Channel {
    match given {
        Some(arguments::Channel::Memory) => Channel::Memory,
        Some(arguments::Channel::Port) | None => Channel::Port,
    }
}

pub fn drive(client: &str, ready: Option<String>, patience: Option<u64>) -> Drive {
    let mut drive = Drive::new(client);
    (drive.ready, drive.patience) = (ready, patience.map_or(drive.patience, Duration::from_secs));
    drive
}

/// Each of the two options has a default that suits the other.
pub fn method(
    tracer: Option<arguments::Tracer>,
    accesses: Option<arguments::Accesses>,
) -> (Tracer, Accesses) {
    let accesses = accesses.map(|accesses| match accesses {
        arguments::Accesses::None => Accesses::None,
        arguments::Accesses::Sampled => Accesses::Sampled,
        arguments::Accesses::All => Accesses::All,
    });
    let tracer = match (tracer, accesses) {
        (Some(arguments::Tracer::Preload), _) | (None, None | Some(Accesses::None)) => {
            Tracer::Preload
        }
        (Some(arguments::Tracer::Qemu), _) => Tracer::Qemu,
        (Some(arguments::Tracer::Llvm), _) => Tracer::Llvm,
        (Some(arguments::Tracer::Dynamorio) | None, _) => Tracer::DynamoRio,
    };
    let usual = if matches!(tracer, Tracer::Preload | Tracer::Qemu) {
        Accesses::None
    } else {
        Accesses::Sampled
    };
    (tracer, accesses.unwrap_or(usual))
}

fn remarks(recording: &Recording) -> impl Iterator<Item = String> {
    let other_traces = &recording.other_traces;
    let others = other_traces.iter().take(OTHER_TRACES_NAMED).map(|other| {
        format!(
            "recorded {} calls of another process in {}",
            other.summary.calls(),
            other.path.display()
        )
    });
    let unnamed = other_traces.len().saturating_sub(OTHER_TRACES_NAMED);
    let more = format!("{unnamed} more traces lie beside those; --one-trace keeps none");
    others.chain((unnamed > 0).then_some(more)).chain(recording.all_warnings())
}

pub fn write_library(arguments: &RecorderArguments) -> Result<()> {
    let folder = command_line(&[std::path::absolute(&arguments.output)?.display().to_string()]);
    let (kind, usage) = match arguments.target {
        Target::Linux => return write_linux_library(arguments),
        Target::ElfLoader => anyhow::bail!(
            "a program for the ELF loader needs no recorder; run it on Linux under `heapsmith record`"
        ),
        Target::Freestanding => (
            GuestKind::Freestanding,
            format!(
                "Compile {folder}/heapsmith_guest.c into the guest, and call its functions from the allocator."
            ),
        ),
        Target::Unikraft => (
            GuestKind::Unikraft,
            format!(
                "Add {folder} to Unikraft's external libraries (L=), and configure and build again."
            ),
        ),
    };
    heapsmith_tracer::write_guest_recorder(kind, &arguments.output)?;
    print(&format!("{usage}\nThen run: heapsmith record --tracer qemu -- qemu-system-x86_64 ...\n"))
}

fn write_linux_library(arguments: &RecorderArguments) -> Result<()> {
    heapsmith_tracer::write_recorder(&arguments.output)?;
    let folder = command_line(&[arguments.output.display().to_string()]);
    print(&format!(
        "For a static program, or one with a malloc built in, add to the link command:\n    \
         @{folder}/wrap.flags {folder}/libheapsmith_record.a\n\
         For a custom allocator, call the functions of {folder}/heapsmith_record.h and link the library alone.\n\
         Then run the program under `heapsmith record`.\n"
    ))
}
