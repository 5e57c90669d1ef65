//! The papers' synthetic workloads as traces. Threads take turns, call by call.

use std::path::Path;

use anyhow::{Result, ensure};
use heapsmith_trace::{
    MappingId, ObjectId, Origin, Request, StackId, Summary, ThreadId, TraceWriter,
};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use strum::{Display, EnumString, VariantNames};

const PAGE: u64 = 4096;
const MOST_THREADS: u32 = 4096;
/// A trace's limits.
const MOST_OBJECTS: u64 = 1 << 28;
const MOST_MAPPINGS: u64 = 1 << 22;
const MOST_BYTES: u64 = 1 << 47;
const MOST_ALLOCATIONS: u64 = 1 << 32;
/// The random pattern's buffer is this many times what one thread replaces in a round.
const BUFFER_FACTOR: u32 = 100;
/// KiB, and share in percent. Eftime gives the last two as under 2 %, and the others only as most.
const L4_SIZES: [(u64, u32); 4] = [(1, 48), (4, 48), (16, 2), (18, 2)];

/// The order of allocations and frees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Pattern {
    /// Each thread allocates its objects, and then frees them.
    Bulk,
    /// Each thread allocates its objects, and then frees those of the thread before it.
    Pipeline,
    /// In each round, each thread replaces objects at random places in a shared buffer.
    Random,
    /// Objects of one size, never freed.
    Fill,
    /// The L4 kernel's sizes. In each round, each thread replaces as many objects as it began with,
    /// at random. Then all are freed in random order.
    L4Mix,
}

/// A pattern and its numbers. Those that are absent are the paper's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// What is done.
    pub pattern: Pattern,
    /// By how many.
    pub threads: Option<u32>,
    /// Objects for each thread, in each round.
    pub count: Option<u64>,
    /// Bytes of each object.
    pub size: Option<u64>,
    /// A power of two.
    pub align: Option<u64>,
    /// How often the pattern repeats.
    pub rounds: Option<u64>,
    /// For the random choices.
    pub seed: u64,
    /// Use `mmap` and `munmap` in place of `malloc` and `free`.
    pub mappings: bool,
}

#[derive(Clone, Copy)]
enum Held {
    Object(ObjectId),
    Mapping(MappingId),
}

/// A workload with all its numbers, being written.
struct Run {
    writer: TraceWriter,
    random: ChaCha8Rng,
    threads: usize,
    count: usize,
    rounds: u64,
    /// Absent for the L4 mix.
    size: Option<u64>,
    align_log2: u8,
    mappings: bool,
}

impl Workload {
    /// With the paper's numbers.
    pub fn new(pattern: Pattern) -> Self {
        Self {
            pattern,
            threads: None,
            count: None,
            size: None,
            align: None,
            rounds: None,
            seed: 1,
            mappings: false,
        }
    }

    /// The same workload always gives the same trace.
    pub fn write(&self, path: &Path) -> Result<Summary> {
        let (threads, count, size, rounds) = match self.pattern {
            Pattern::Bulk | Pattern::Pipeline => (4, 200_000, Some(PAGE), 1),
            Pattern::Random => (4, 20_000, Some(PAGE), 10),
            Pattern::Fill => (1, 5_120_000, Some(1300), 1),
            Pattern::L4Mix => (1, 2000, None, 10),
        };
        ensure!(size.is_some() || self.size.is_none(), "{} has sizes of its own", self.pattern);
        ensure!(self.pattern != Pattern::Fill || self.rounds.is_none(), "fill has no rounds");
        let (threads, count) = (self.threads.unwrap_or(threads), self.count.unwrap_or(count));
        let (size, rounds, align) =
            (self.size.or(size), self.rounds.unwrap_or(rounds), self.align.unwrap_or(1));
        ensure!((1..=MOST_THREADS).contains(&threads), "there can be 1 to {MOST_THREADS} threads");
        ensure!(
            count > 0 && rounds > 0 && size != Some(0),
            "the count, size and rounds must be at least 1"
        );
        ensure!(
            align.is_power_of_two() && align <= MOST_BYTES,
            "the alignment must be a power of two, up to 2^47"
        );
        ensure!(!self.mappings || self.align.is_none(), "mappings take no alignment");
        let holders =
            if self.pattern == Pattern::Random { threads.max(BUFFER_FACTOR) } else { threads };
        let (live, most) = (
            count.saturating_mul(holders.into()),
            if self.mappings { MOST_MAPPINGS } else { MOST_OBJECTS },
        );
        ensure!(live <= most, "{live} would be live at once, and the limit is {most}");
        ensure!(
            live.saturating_mul(size.unwrap_or(PAGE)) <= MOST_BYTES,
            "more than 2^47 bytes would be live at once"
        );
        ensure!(
            (count * u64::from(threads)).saturating_mul(rounds) <= MOST_ALLOCATIONS,
            "that is more than 2^32 allocations"
        );

        let mut command = format!(
            "heapsmith generate {} --threads {threads} --count {count} --seed {}",
            self.pattern, self.seed
        );
        for (option, value) in [("size", size), ("align", self.align), ("rounds", self.rounds)] {
            command.extend(value.map(|value| format!(" --{option} {value}")));
        }
        command.extend(self.mappings.then_some(" --mappings"));
        let origin = Origin::new(command.split(' ').map(String::from).collect(), "generated");
        let mut run = Run {
            writer: TraceWriter::create(path, &origin)?,
            random: ChaCha8Rng::seed_from_u64(self.seed),
            threads: threads as usize,
            count: count as usize,
            rounds,
            size,
            align_log2: align.ilog2() as u8,
            mappings: self.mappings,
        };
        match self.pattern {
            Pattern::Bulk => run.in_stages(0)?,
            Pattern::Pipeline => run.in_stages(1)?,
            Pattern::Random => run.random(live as usize)?,
            Pattern::Fill => {
                (0..live as usize).try_for_each(|turn| run.allocate(turn).map(drop))?
            }
            Pattern::L4Mix => run.mixed()?,
        }
        Ok(run.writer.finish()?)
    }
}

impl Run {
    fn thread(&self, turn: usize) -> ThreadId {
        ThreadId((turn % self.threads) as u32)
    }

    fn allocate(&mut self, turn: usize) -> Result<Held> {
        let size = match self.size {
            Some(size) => size,
            None => L4_SIZES.choose_weighted(&mut self.random, |&(_, share)| share)?.0 << 10,
        };
        let thread = self.thread(turn);
        Ok(if self.mappings {
            Held::Mapping(self.writer.map(
                StackId::NONE,
                thread,
                size.next_multiple_of(PAGE),
                false,
            )?)
        } else {
            Held::Object(self.writer.allocate(thread, Request::aligned(size, self.align_log2))?)
        })
    }

    fn free(&mut self, turn: usize, held: Held) -> Result<()> {
        Ok(match held {
            Held::Object(object) => self.writer.free(self.thread(turn), object),
            Held::Mapping(mapping) => self.writer.unmap(self.thread(turn), mapping),
        }?)
    }

    fn fill(&mut self, objects: usize) -> Result<Vec<Held>> {
        (0..objects).map(|turn| self.allocate(turn)).collect()
    }

    /// An object is freed by the thread that comes `distance` after the one that allocated it.
    fn in_stages(&mut self, distance: usize) -> Result<()> {
        for _ in 0..self.rounds {
            let buffer = self.fill(self.threads * self.count)?;
            (distance..).zip(buffer).try_for_each(|(turn, held)| self.free(turn, held))?;
        }
        Ok(())
    }

    fn random(&mut self, objects: usize) -> Result<()> {
        let mut buffer = self.fill(objects)?;
        for _ in 0..self.rounds {
            let places =
                rand::seq::index::sample(&mut self.random, objects, self.threads * self.count);
            places
                .iter()
                .enumerate()
                .try_for_each(|(turn, place)| self.free(turn, buffer[place]))?;
            for (turn, place) in places.iter().enumerate() {
                buffer[place] = self.allocate(turn)?;
            }
        }
        Ok(())
    }

    fn mixed(&mut self) -> Result<()> {
        let mut buffer = self.fill(self.threads * self.count)?;
        for turn in 0..self.rounds as usize * buffer.len() {
            let place = self.random.random_range(0..buffer.len());
            self.free(turn, buffer[place])?;
            buffer[place] = self.allocate(turn)?;
        }
        buffer.shuffle(&mut self.random);
        buffer.into_iter().enumerate().try_for_each(|(turn, held)| self.free(turn, held))
    }
}
