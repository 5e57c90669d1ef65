//! Measures what a load and a page fault cost on this machine, and how far its misses overlap.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use memmap2::{Advice, MmapMut};
use rand::prelude::*;

use super::{LINE_BYTES, PAGE_BYTES};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// No prefetcher brings a line that is this far from another.
const APART_BYTES: usize = 4 * LINE_BYTES as usize;
/// Each figure is the median of many short trials, since a program meets the usual state of the machine.
const TRIALS_TIME: Duration = Duration::from_millis(250);
const LOADS: usize = 1 << 14;
const MOST_CHAINS: usize = 32;
const LARGEST_SPAN: usize = 1 << 30;

/// In nanoseconds.
pub(super) struct Latencies {
    /// A load from each level of cache, and from memory.
    pub loads: [f64; 4],
    /// How often the last level's size must be halved for what it holds. Other cores take the rest.
    pub last_level_halvings: u32,
    /// Whether memory on huge pages takes few TLB entries. In a virtual machine that is up to its host.
    pub translates_huge_pages: bool,
    /// The first write to a page, and giving it back.
    pub page_fault: f64,
    /// How many loads from memory a core waits for at once.
    pub overlapped_misses: u32,
}

fn median_of_trials(mut nanoseconds: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut trials) = (Instant::now(), vec![nanoseconds()?]);
    while start.elapsed() < TRIALS_TIME {
        trials.push(nanoseconds()?);
    }
    trials.sort_by(f64::total_cmp);
    Ok(trials[trials.len() / 2])
}

/// Times loads that each give the next one's address, in a ring through these offsets. So many
/// `CHAINS` follow it at once.
fn chase<const CHAINS: usize>(memory: &mut [u8], offsets: &[usize]) -> Result<f64> {
    let words: &mut [usize] = bytemuck::cast_slice_mut(memory);
    for (offset, next) in offsets.iter().zip(offsets.iter().cycle().skip(1)) {
        words[offset / size_of::<usize>()] = next / size_of::<usize>();
    }
    let mut indices: [usize; CHAINS] =
        std::array::from_fn(|chain| offsets[chain * offsets.len() / CHAINS] / size_of::<usize>());
    let mut follow = |loads: usize| {
        let start = Instant::now();
        let step = |mut indices: [usize; CHAINS], _| {
            indices.iter_mut().for_each(|index| *index = words[*index]);
            indices
        };
        indices = black_box((0..loads / CHAINS).fold(indices, step));
        1e9 * start.elapsed().as_secs_f64() / loads as f64
    };
    follow(offsets.len().min(64 * LOADS));
    median_of_trials(|| Ok(follow(LOADS)))
}

impl Latencies {
    /// `cache_bytes` are the sizes of the three levels. It takes a few seconds.
    pub fn measure(cache_bytes: [usize; 3]) -> Result<Self> {
        let [first, second, last] = cache_bytes;
        let largest = (16 * last).min(LARGEST_SPAN).max(2 * last);
        let mut mapping = MmapMut::map_anon(largest + HUGE_PAGE_BYTES)?;
        // A kernel without them refuses, and the figures then include a few walks.
        let _ = mapping.advise(Advice::HugePage);
        let start = mapping.as_ptr().align_offset(HUGE_PAGE_BYTES);
        let (memory, mut random) = (&mut mapping[start..], StdRng::seed_from_u64(0));

        let mut scatter = |span: usize, apart: usize| {
            let mut offsets = Vec::from_iter((0..span).step_by(apart));
            // One huge page at a time, which the TLBs can hold even as small ones.
            for page in offsets.chunks_mut(HUGE_PAGE_BYTES / apart) {
                page.shuffle(&mut random);
            }
            offsets
        };
        let mut loads = [0.0; 4];
        for (load, span) in loads.iter_mut().zip([first / 2, second / 2, last.min(2 * second)]) {
            *load = chase::<1>(memory, &scatter(span, APART_BYTES))?;
        }
        let everywhere = scatter(largest, APART_BYTES);
        loads[3] = chase::<1>(memory, &everywhere)?;
        let overlapped = loads[3] / chase::<MOST_CHAINS>(memory, &everywhere)?;
        let mut last_level_halvings = 0;
        while last >> last_level_halvings >= 4 * second {
            let lines = scatter((last >> last_level_halvings) / 4 * 3, LINE_BYTES as usize);
            if chase::<1>(memory, &lines)? < loads[2].midpoint(loads[3]) {
                break;
            }
            last_level_halvings += 1;
        }
        // So many lines fit the second level, but each has a small page to itself.
        let pages = 0..(second / 2 / LINE_BYTES as usize).min(largest / PAGE_BYTES as usize);
        let line_of = |page| {
            page * PAGE_BYTES as usize
                + random.random_range(0..PAGE_BYTES / LINE_BYTES) as usize * LINE_BYTES as usize
        };
        let mut offsets = Vec::from_iter(pages.map(line_of));
        offsets.shuffle(&mut random);
        let scattered = chase::<1>(memory, &offsets)?;
        Ok(Self {
            loads,
            overlapped_misses: overlapped.round().clamp(1.0, MOST_CHAINS as f64) as u32,
            last_level_halvings,
            translates_huge_pages: scattered < 2.0 * loads[1],
            page_fault: page_fault()?,
        })
    }
}

fn page_fault() -> Result<f64> {
    const PAGES: usize = 256;
    median_of_trials(|| {
        let start = Instant::now();
        // It is too small for a huge page.
        let mut memory = MmapMut::map_anon(PAGES * PAGE_BYTES as usize)?;
        memory.iter_mut().step_by(PAGE_BYTES as usize).for_each(|byte| *byte = 1);
        drop(black_box(memory));
        Ok(1e9 * start.elapsed().as_secs_f64() / PAGES as f64)
    })
}
