//! Runs QEMU with a channel added, and stores what the guest reports as a trace.

use std::cell::Cell;
use std::io::{BufReader, ErrorKind};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use heapsmith_runner::{Ending, Group, Interrupts, POLL, shell};
use heapsmith_sites::Symbolizer;
use heapsmith_trace::{Miss, Module, Origin, Summary, TraceWriter};
use nix::sys::signal::Signal;

use super::boot::Boot;
use super::console::Console;
use super::decoder::{Decoder, Message, module_records};
use super::qemu;
use super::stream::{Link, Port, Ring, Source};
use crate::finisher::name_frames;
use crate::numbering::Numbering;
use crate::{Accesses, Options, Recording};

/// QEMU listens on a forwarded port long before the guest does. A guest is taken to be up once it
/// has made fewer calls than this in that time.
const QUIET: (u64, Duration) = (100, Duration::from_millis(500));

/// How many times as long as a boot its recording may take.
const RECORDING_PATIENCE: u32 = 10;
const CLOCK_STEP_MICROSECONDS: u64 = 1000;

/// What the threads tell each other.
#[derive(Default)]
struct Progress {
    has_greeted: AtomicBool,
    records: AtomicU64,
    qemu_has_ended: AtomicBool,
}

/// Why the stream was not read to its end.
enum Break {
    /// QEMU ended in the middle of a record.
    Cut,
    Garbage(anyhow::Error),
}

fn follow(
    source: Source,
    numbering: &mut Numbering,
    boot: &mut Boot,
    progress: &Progress,
) -> Result<()> {
    let qemu_has_ended = &progress.qemu_has_ended;
    let (mut decoder, ram) = match source {
        Source::Port(pipe, ram) => {
            (Decoder::new(BufReader::new(Port { pipe, qemu_has_ended })), ram)
        }
        Source::Ram(ram) => {
            (Decoder::new(BufReader::new(Ring::at_beacon(&ram, qemu_has_ended)?)), None)
        }
    };
    let (start, bytes) = decoder.greeting()?;
    progress.has_greeted.store(true, Ordering::Release);
    // The port stays open, or QEMU would fail to write to it.
    let _port = (ram.map(|ram| Ring::new(&ram, start, bytes, qemu_has_ended)).transpose()?)
        .map(|ring| std::mem::replace(&mut decoder.source, Box::new(BufReader::new(ring))));
    let greeted = Instant::now();
    loop {
        let message = decoder.next()?;
        // The host's clock, so under emulation the guest seems slower than it is.
        let now = greeted.elapsed().as_micros() as u64;
        if message.is_none() || now >= numbering.clock.latest_look() + CLOCK_STEP_MICROSECONDS {
            numbering.clock.look(now, 0);
            numbering.reach_latest_look()?;
        }
        let Some(message) = message else { return Ok(()) };
        match message {
            Message::Stack((record, frames)) => numbering.add(record, &frames)?,
            Message::Call(records) => {
                records.into_iter().try_for_each(|record| numbering.add(record, &[]))?
            }
            Message::Reached(stage) => {
                numbering.settle()?;
                *boot = Boot { stage, earlier_calls: numbering.writer.summary().calls() };
            }
        }
        progress.records.fetch_add(1, Ordering::Relaxed);
    }
}

/// Until QEMU ends or is told to, or the `console` has the answer.
fn run_undriven(
    mut qemu: Group,
    patience: Duration,
    mut console: Option<&mut Console>,
    interrupts: &mut Interrupts,
) -> Result<Ending> {
    while qemu.status()?.is_none() && interrupts.take().is_none() {
        if let Some(console) = &mut console
            && console.look().map(|_| console.has_answered())?
        {
            break;
        }
        std::thread::sleep(POLL);
    }
    qemu.signal(Signal::SIGTERM);
    let status = qemu.wait(patience, interrupts)?;
    let trouble = status.is_none().then(|| "QEMU did not stop on SIGTERM and was killed".into());
    Ok(Ending { status: status.unwrap_or_default(), trouble })
}

fn run(
    command: &mut Command,
    options: &Options,
    console: Option<&mut Console>,
    progress: &Progress,
    interrupts: &mut Interrupts,
) -> Result<Ending> {
    let Some(drive) = &options.drive else {
        let qemu = Group::spawn(command)?;
        return run_undriven(qemu, options.guest_patience, console, interrupts);
    };
    let mut client = shell(&drive.client);
    console.map(|console| console.catch(&mut client)).transpose()?;
    let latest_look = Cell::new((0, Instant::now()));
    let has_settled = || {
        let (records, (before, then)) =
            (progress.records.load(Ordering::Relaxed), latest_look.get());
        if records == 0 || records - before >= QUIET.0 {
            latest_look.set((records, Instant::now()));
            return false;
        }
        then.elapsed() >= QUIET.1
    };
    drive.run_with(command, &mut client, &has_settled, interrupts)
}

fn finish(mut numbering: Numbering, boot: &Boot) -> Result<Summary> {
    numbering.settle()?;
    if let Some(miss) = boot.miss(numbering.writer.summary().calls()) {
        numbering.writer.mark_missed(miss);
    }
    name_frames(&mut numbering.writer, &Symbolizer::default());
    Ok(numbering.writer.finish()?)
}

fn is_failed_write(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(heapsmith_trace::Error { problem: heapsmith_trace::Problem::Write(_), .. })
    )
}

fn silence(ending: &Result<Ending>, has_timed_out: bool, patience: Duration) -> anyhow::Error {
    const ADVICE: &str =
        "it did not boot, or lacks the tracing library (see `heapsmith recorder --target`)";
    match ending {
        _ if has_timed_out => {
            anyhow!("the guest reported nothing within {patience:?} (see --patience): {ADVICE}")
        }
        Ok(Ending { status, .. }) if !status.success() => {
            anyhow!("QEMU ended ({status}) before the guest reported anything")
        }
        Ok(_) => anyhow!("the guest ended without reporting anything: {ADVICE}"),
        Err(error) => anyhow!("the guest reported nothing, and {error:#}"),
    }
}

/// A `console` gets what the guest and its client print. The guest must then end or answer in time.
pub(crate) fn record_guest(
    mut command: Command,
    output: &Path,
    options: &Options,
    console: Option<&mut Console>,
) -> Result<Recording> {
    ensure!(options.accesses == Accesses::None, "the qemu tracer cannot see accesses");
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let origin =
        Origin::new(words.map(|word| word.to_string_lossy().into_owned()).collect(), "qemu");
    // Before there is a file that Ctrl-C would leave behind.
    let mut interrupts = Interrupts::catch()?;
    let mut numbering = Numbering::new(TraceWriter::create(output, &origin)?, false);
    let kernel = qemu::symbol_file(&command)
        .map_or_else(Module::default, |path| Symbolizer::module_at(&path));
    module_records(&kernel)
        .into_iter()
        .try_for_each(|(record, text)| numbering.add(record, &text))?;
    let Link { source, for_qemu } =
        Link::add_to(&mut command, options.channel, options.stack_depth)?;
    qemu::keep_on_leash(&mut command)?;
    console.as_ref().map(|console| console.catch(&mut command)).transpose()?;

    let progress = Progress::default();
    let (give_up, has_ended) =
        (interrupts.giving_up(), || progress.qemu_has_ended.load(Ordering::Acquire));
    let (mut boot, must_finish) = (Boot::default(), console.is_some());
    let (ending, broken, has_timed_out) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let error = follow(source, &mut numbering, &mut boot, &progress).err()?;
            if error
                .downcast_ref()
                .is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::UnexpectedEof)
            {
                return Some(Break::Cut);
            }
            give_up.store(true, Ordering::Release);
            Some(Break::Garbage(error))
        });
        let watchdog = scope.spawn(|| {
            let (start, patience) = (Instant::now(), options.guest_patience);
            let mut latest_call = (0, start);
            while !has_ended() && (latest_call.0 == 0 || must_finish) {
                let records = progress.records.load(Ordering::Relaxed);
                if records > latest_call.0 {
                    latest_call = (records, Instant::now());
                }
                let is_late = must_finish && start.elapsed() >= RECORDING_PATIENCE * patience;
                if is_late || latest_call.1.elapsed() >= patience {
                    give_up.store(true, Ordering::Release);
                    return true;
                }
                std::thread::sleep(POLL);
            }
            false
        });
        let ending = run(&mut command, options, console, &progress, &mut interrupts);
        progress.qemu_has_ended.store(true, Ordering::Release);
        drop(for_qemu);
        (
            ending,
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            watchdog.join().unwrap_or(false),
        )
    });

    let has_records = progress.records.load(Ordering::Relaxed) > 0;
    match broken {
        Some(Break::Garbage(error)) if is_failed_write(&error) => return Err(error),
        Some(Break::Garbage(error)) if !has_records => {
            return Err(error.context("the guest wrote garbage"));
        }
        _ if !has_records && progress.has_greeted.load(Ordering::Acquire) => bail!(
            "the guest greeted heapsmith, but no call arrived; with the memory channel, define HEAPSMITH_PHYSICAL_ADDRESS or use --channel port"
        ),
        _ if !has_records => return Err(silence(&ending, has_timed_out, options.guest_patience)),
        _ if has_timed_out && must_finish => {
            bail!("the guest did not pass in time (see --patience)")
        }
        Some(Break::Garbage(_)) => numbering.writer.mark_truncated(),
        Some(Break::Cut) | None => {}
    }
    let summary = finish(numbering, &boot)?;
    let kept = || format!("{} has its first {} calls", output.display(), summary.calls());
    let mut warnings = Vec::new();
    match broken {
        Some(Break::Garbage(error)) => bail!("the guest wrote garbage: {error:#}; {}", kept()),
        Some(Break::Cut) => warnings
            .push("the guest stopped inside a call, which never returned and is left out".into()),
        None => {}
    }
    match summary.missed {
        Some(miss @ Miss::OnlyBoot) => warnings.push(format!("the trace yields no design: {miss}")),
        // QEMU's own status would tell a script that all went well.
        Some(miss) => bail!(
            "{miss}; {} has the kernel's {} calls, and yields no design",
            output.display(),
            summary.calls()
        ),
        None => {}
    }
    if kernel.path.is_empty() && options.stack_depth > 0 {
        warnings.push("call sites have no names, since the command has no -kernel FILE".into());
    }
    let Ending { status, trouble } = ending.with_context(kept)?;
    let command = origin.command;
    Ok(Recording {
        window: None,
        status,
        trouble,
        command,
        other_processes: 0,
        failed_processes: 0,
        summary,
        other_traces: Vec::new(),
        warnings,
    })
}
