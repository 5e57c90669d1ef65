//! The steps of tuning a guest, which takes each library by being built again.

mod build;
mod results;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use heapsmith_bench::{Metric, in_shuffled_rounds};
use heapsmith_synth::{
    HeapSize, MARKS_FILE, Request, Requirements, Selection, Synthesis, Target, WITNESS_LINE,
    check_folder, generate, generate_witness, require_heaps,
};
use heapsmith_trace::Trace;
use heapsmith_tracer::{
    Channel, Clock, GuestCheck, GuestFailure, GuestImage, GuestKind, GuestRun, Precision,
    least_ram, write_guest_recorder,
};
use tempfile::TempDir;

pub use self::build::LIBRARY_VARIABLE;
use self::build::{build, receipt_for};
pub use self::results::{GuestFigure, GuestOutcome, GuestTuning, GuestVerdict};
use crate::tuning::ALLOCATOR_FOLDER;
use crate::unfinished::Unfinished;
use crate::{Event, GENERATED, Identity, Job, TRACE_FILE};

/// With fewer, a clock that jumps between two levels could pass for a change.
const LEAST_ROUNDS: usize = 6;
const MOST_ROUNDS: usize = 200;

/// A guest to tune.
#[non_exhaustive]
pub struct GuestJob {
    /// QEMU's command, with `-kernel` and an `-m` that is enough.
    pub qemu: Vec<OsString>,
    /// A shell command that builds that kernel with the library in [`LIBRARY_VARIABLE`].
    pub build: String,
    /// What each boot must do.
    pub check: GuestCheck,
    /// For its allocator. Their target gives way to the one below.
    pub requirements: Requirements,
    /// Which kind of library the build gets. By default the image decides.
    pub target: Option<Target>,
    /// Where [`GuestTuning::publish`] will write.
    pub folder: PathBuf,
    /// Traces of other inputs to design from. With none, it designs from the run that it records. The
    /// ELF loader's program cannot be recorded in the guest, so it needs some from Linux.
    pub training: Vec<Trace>,
    /// Components that get spans of their own, as for [`LayoutOptions`](heapsmith_synth::LayoutOptions).
    pub pools: Vec<String>,
    /// How records leave the guest.
    pub channel: Channel,
    /// A figure to take from the output of the client or the guest.
    pub metric: Option<Metric>,
    /// Measured boots of each image. By default as many as fit into the `budget`, if time is measured.
    pub rounds: Option<usize>,
    /// For all the measured boots together.
    pub budget: Duration,
    /// As for a [`Job`]. The image on its own allocator must also come out the same.
    pub identity: Option<Identity>,
}

impl GuestJob {
    /// With the port as the channel.
    pub fn new(
        qemu: Vec<OsString>,
        build: &str,
        check: GuestCheck,
        requirements: Requirements,
        folder: &Path,
    ) -> Self {
        Self {
            qemu,
            build: build.to_owned(),
            check,
            requirements,
            folder: folder.to_owned(),
            target: None,
            training: Vec::new(),
            pools: Vec::new(),
            channel: Channel::Port,
            metric: None,
            rounds: None,
            budget: Job::USUAL_BUDGET,
            identity: None,
        }
    }

    /// An error or an interruption leaves an earlier result as it was.
    pub fn run(mut self, notify: &dyn Fn(Event)) -> Result<GuestTuning> {
        let (ram_mib, image_path) =
            (self.check.ram_mib(&self.qemu)?, GuestImage::path_in(&self.qemu)?);
        heapsmith_trace::check_writable(&self.folder)?;
        let work = TempDir::with_prefix("heapsmith-")
            .context("cannot make a temporary folder (see TMPDIR)")?;
        let step = |text| {
            notify(Event::GuestStep(text));
            notify(Event::Busy("working"));
        };

        let mut unfinished = Unfinished::new(&self.folder, self.identity.as_ref());

        step("1/5 building the image on its own allocator, and booting it");
        let current = self.image_with(None, &work.path().join("image-0"))?;
        self.requirements.target = self.target.unwrap_or(match current {
            GuestImage { is_elf_loader: true, .. } => Target::ElfLoader,
            GuestImage { is_unikraft: true, .. } => Target::Unikraft,
            _ => Target::Freestanding,
        });
        let is_loader = self.requirements.target == Target::ElfLoader;
        ensure!(
            !is_loader || !self.training.is_empty(),
            "the guest is an ELF loader, whose program cannot be recorded there; run `heapsmith record` on the same binary under Linux, and give the trace with --train"
        );
        check_folder(&self.folder, self.requirements.target)?;
        let (clock, boot_time) = self.try_out(&current)?;

        let (trace, synthesis, probe) = if is_loader {
            step("2/5 generating its allocator");
            let synthesis = self.synthesize(None, notify)?;
            step("3/5 building it with that, and checking that it takes over");
            let witness = self.hear_witness(&synthesis, work.path(), boot_time)?;
            unfinished.keep_traces(work.path())?;
            (self.training[0].try_clone()?, synthesis, Some(witness))
        } else {
            step("2/5 building it with the recorder, and recording it");
            let (trace, recorded) = self.record(work.path(), &current, &mut unfinished, notify)?;
            step("3/5 generating its allocator, and building it with that");
            let synthesis = self.synthesize(Some(&trace), notify)?;
            (trace, synthesis, recorded)
        };
        unfinished.keep_allocator(&synthesis.design, self.requirements.target)?;
        notify(Event::Busy("building"));
        let generated =
            self.build_on(&synthesis, work.path(), [&current, probe.as_ref().unwrap_or(&current)])?;

        let images = [&current, &generated];
        let mut outcomes = [("current", &current), (GENERATED, &generated)]
            .map(|(name, image)| GuestOutcome::new(name, image.bytes.len() as u64));
        step("4/5 finding the least RAM for each");
        let measured = self.size(images, &mut outcomes, notify).and_then(|()| {
            step("5/5 booting each in turn");
            self.measure(images, clock, boot_time, &mut outcomes, notify)
        });
        // The generated allocator's failure is a result.
        if let Err(error) = measured {
            let mut flag = error.downcast::<GuestFailure>()?.0;
            // Whatever it was may have nothing to do with the allocator.
            blaming(0, self.measure_once(&current, clock))?;
            if self.measure_once(&generated, clock).is_ok() {
                flag += ". It passed when booted again, so check whether the guest sometimes fails on its own allocator too";
            }
            outcomes[1].flag = Some(flag);
        }
        let folder = std::path::absolute(&self.folder)?;
        let is_held_out = (!is_loader).then_some(!self.training.is_empty());
        let Self { qemu, build, check, metric, .. } = self;
        let [current, generated] = outcomes;
        Ok(GuestTuning {
            current,
            generated,
            clock,
            metric,
            ram_mib,
            synthesis,
            trace,
            qemu,
            image_path,
            build,
            check,
            folder,
            is_held_out,
            work,
        })
    }

    /// QEMU gives some guests the image's name, so all copies' names should be as long.
    fn image_with(&self, library: Option<&Path>, copy: &Path) -> Result<GuestImage> {
        let files = [Some(GuestImage::path_in(&self.qemu)?), GuestImage::initrd_in(&self.qemu)];
        build(&self.build, library, &Vec::from_iter(files.into_iter().flatten()))?;
        GuestImage::keep(&self.qemu, copy)
    }

    fn measure_once(&self, image: &GuestImage, clock: Clock) -> Result<(GuestRun, Option<f64>)> {
        let metric_in = |[client, guest]: &[String; 2]| {
            self.metric.as_ref().map(|it| it.find(&[client, guest]))
        };
        let run = self.check.measure(image, clock, &|it| !matches!(metric_in(it), Some(Err(_))))?;
        let metric = metric_in(&run.outputs);
        let metric = metric.transpose().map_err(|error| GuestFailure(error.to_string()))?;
        Ok((run, metric))
    }

    /// Returns the clock that suits this QEMU, and the time of one boot. A wrong answer, or a QEMU
    /// that cannot count, should not show only after two more builds.
    fn try_out(&self, image: &GuestImage) -> Result<(Clock, Duration)> {
        let mut start = Instant::now();
        let (run, _) = (self.measure_once(image, Clock::Seconds))
            .context("the guest does not pass on its own allocator")?;
        if !run.is_emulated {
            return Ok((Clock::Seconds, start.elapsed()));
        }
        start = Instant::now();
        self.measure_once(image, Clock::Instructions)
            .context("the guest does not pass while QEMU counts its instructions")?;
        Ok((Clock::Instructions, start.elapsed()))
    }

    /// There is no image if the trace is an earlier job's.
    fn record(
        &self,
        work: &Path,
        current: &GuestImage,
        unfinished: &mut Unfinished,
        notify: &dyn Fn(Event),
    ) -> Result<(Trace, Option<GuestImage>)> {
        let (library, trace) = (work.join("recorder"), work.join(TRACE_FILE));
        if unfinished.resume(current.fingerprint, work, notify)? {
            return Ok((Trace::open(&trace)?, None));
        }
        let kind = match self.requirements.target {
            Target::Unikraft => GuestKind::Unikraft,
            _ => GuestKind::Freestanding,
        };
        write_guest_recorder(kind, &library)?;
        let image = self.image_with(Some(&library), &work.join("image-1"))?;
        let recording = self.check.record(&self.qemu, self.channel, &trace).with_context(|| {
            format!(
                "cannot record the image that was built with the recorder in ${LIBRARY_VARIABLE}"
            )
        })?;
        unfinished.state.recording_warnings = recording.all_warnings();
        unfinished.state.recording_warnings.iter().for_each(|it| notify(Event::Notice(it)));
        let trace = Trace::open(&trace)?;
        require_heaps(if self.training.is_empty() {
            std::slice::from_ref(&trace)
        } else {
            &self.training
        })?;
        unfinished.keep_traces(work)?;
        Ok((trace, Some(image)))
    }

    /// Boots the ELF loader on a library that says whether it is the program's malloc.
    fn hear_witness(
        &self,
        synthesis: &Synthesis,
        work: &Path,
        boot_time: Duration,
    ) -> Result<GuestImage> {
        let library = work.join("witness");
        generate_witness(&synthesis.design, &library)?;
        let image = self.image_with(Some(&library), &work.join("image-1"))?;
        let mut check = GuestCheck::default();
        check.expect = Some(WITNESS_LINE.to_owned());
        check.patience = self.check.patience_after(boot_time);
        check.measure(&image, Clock::Seconds, &|_| true).map_err(|error| match error.is::<GuestFailure>() {
            true => error.context(format!(
                "the generated allocator does not take over; the --build command must put the library in ${LIBRARY_VARIABLE} into the kernel or its initrd, and have the program preload it"
            )),
            false => error,
        })?;
        Ok(image)
    }

    fn synthesize(&self, recorded: Option<&Trace>, notify: &dyn Fn(Event)) -> Result<Synthesis> {
        let mut request = Request::new(self.requirements.clone());
        request.selection = Selection::Estimate;
        request.layout.pools = self.pools.clone();
        let recorded = recorded.map_or(&[][..], std::slice::from_ref);
        let traces = if self.training.is_empty() { recorded } else { &self.training };
        let traces = traces.iter().map(Trace::try_clone).collect::<Result<_, _>>()?;
        let mut synthesis =
            request.run(traces, Vec::new(), &|pass, done| notify(Event::Progress(pass, done)))?;
        // The heap to tell of is this run's.
        if !self.training.is_empty() && !recorded.is_empty() {
            synthesis.heap_size = Some(HeapSize::of(&synthesis.design, recorded)?);
        }
        Ok(synthesis)
    }

    fn build_on(
        &self,
        synthesis: &Synthesis,
        work: &Path,
        earlier: [&GuestImage; 2],
    ) -> Result<GuestImage> {
        let library = work.join(ALLOCATOR_FOLDER);
        generate(&synthesis.design, self.requirements.target, &library)?;
        let image = self.image_with(Some(&library), &work.join("image-2"))?;
        // An initrd may be compressed, and the witness has spoken for it.
        let is_hidden = !image.is_elf || self.requirements.target == Target::ElfLoader;
        ensure!(
            earlier.iter().all(|it| it.fingerprint != image.fingerprint)
                && (is_hidden || image.holds(&synthesis.design.class_table())),
            "the image does not have the generated allocator; the --build command must add the library in ${LIBRARY_VARIABLE}"
        );
        ensure!(
            !synthesis.design.has_marks() || receipt_for(&library).exists(),
            "the pools would get no blocks, since nothing was compiled with their marks; the --build command must compile the program afresh with `heapsmith cc --marks ${LIBRARY_VARIABLE}/{MARKS_FILE}` if that file exists"
        );
        Ok(image)
    }

    fn size(
        &self,
        images: [&GuestImage; 2],
        outcomes: &mut [GuestOutcome; 2],
        notify: &dyn Fn(Event),
    ) -> Result<()> {
        for (index, outcome) in outcomes.iter_mut().enumerate() {
            notify(Event::Progress("sizing", index as f64 / 2.0));
            let found = least_ram(&images[index].qemu, &self.check, Precision::Fine, &|_| ());
            outcome.least_ram_kib = Some(blaming(index, found)?);
        }
        Ok(())
    }

    fn measure(
        &self,
        images: [&GuestImage; 2],
        clock: Clock,
        boot_time: Duration,
        outcomes: &mut [GuestOutcome; 2],
        notify: &dyn Fn(Event),
    ) -> Result<()> {
        // Counts hardly vary, unless the host has a say in them.
        let is_noisy =
            clock == Clock::Seconds || self.metric.is_some() || self.check.drive.is_some();
        let fitting = if is_noisy { self.budget.div_duration_f64(2 * boot_time) } else { 0.0 };
        let rounds = self.rounds.unwrap_or((fitting as usize).clamp(LEAST_ROUNDS, MOST_ROUNDS));
        let mut boots = 0.0;
        let runs = in_shuffled_rounds(rounds, &[0, 1], |&index| {
            notify(Event::Progress("booting", boots / (2 * rounds) as f64));
            boots += 1.0;
            let (run, metric) = blaming(index, self.measure_once(images[index], clock))?;
            Ok((run.boot, run.workload, metric))
        })?;
        // If only one image was seen to reach `main`, both workloads must start at the entry.
        let has_boots = runs.iter().flatten().all(|run| run.0.is_some());
        let adds_boot = !has_boots && self.check.drive.is_none();
        for (outcome, runs) in outcomes.iter_mut().zip(runs) {
            for (boot, workload, metric) in runs {
                outcome.boot.extend(boot.filter(|_| has_boots));
                outcome.workload.push(workload + boot.filter(|_| adds_boot).unwrap_or(0.0));
                outcome.metric.extend(metric);
            }
        }
        Ok(())
    }
}

/// A failure of the first image, which has passed before, leaves nothing to compare with.
fn blaming<T>(index: usize, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| match error.downcast_ref::<GuestFailure>() {
        Some(failure) if index == 0 => {
            anyhow::anyhow!("the guest is unsteady on its own allocator: {failure}")
        }
        _ => error,
    })
}
