//! Measures what a load and a page fault cost on this machine.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use memmap2::{Advice, MmapMut};
use rand::prelude::*;

use super::{LINE_BYTES, PAGE_BYTES};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// No prefetcher brings a line that is this far from another.
const APART_BYTES: usize = 4 * LINE_BYTES as usize;
/// Each figure is the least of many short trials, which other work is then unlikely to have disturbed.
const TRIALS_TIME: Duration = Duration::from_millis(250);
const LOADS: usize = 1 << 14;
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
}

fn least_of_trials(mut nanoseconds: impl FnMut() -> Result<f64>) -> Result<f64> {
    let (start, mut least) = (Instant::now(), nanoseconds()?);
    while start.elapsed() < TRIALS_TIME {
        least = least.min(nanoseconds()?);
    }
    Ok(least)
}

/// Times loads that each give the next one's address, in a ring through these offsets.
fn chase(memory: &mut [u8], offsets: &[usize]) -> Result<f64> {
    let words: &mut [usize] = bytemuck::cast_slice_mut(memory);
    for (offset, next) in offsets.iter().zip(offsets.iter().cycle().skip(1)) {
        words[offset / size_of::<usize>()] = next / size_of::<usize>();
    }
    let mut index = offsets[0] / size_of::<usize>();
    let mut follow = |loads: usize| {
        let start = Instant::now();
        index = black_box((0..loads).fold(index, |index, _| words[index]));
        1e9 * start.elapsed().as_secs_f64() / loads as f64
    };
    follow(offsets.len().min(64 * LOADS));
    least_of_trials(|| Ok(follow(LOADS)))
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

        let mut load_within = |span: usize| {
            let mut offsets = Vec::from_iter((0..span).step_by(APART_BYTES));
            // One huge page at a time, which the TLBs can hold even as small ones.
            for page in offsets.chunks_mut(HUGE_PAGE_BYTES / APART_BYTES) {
                page.shuffle(&mut random);
            }
            chase(memory, &offsets)
        };
        let mut loads = [0.0; 4];
        for (load, span) in
            loads.iter_mut().zip([first / 2, second / 2, last.min(2 * second), largest])
        {
            *load = load_within(span)?;
        }
        let mut last_level_halvings = 0;
        while last >> last_level_halvings >= 4 * second
            && load_within((last >> last_level_halvings) / 4 * 3)? > loads[2].midpoint(loads[3])
        {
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
        let scattered = chase(memory, &offsets)?;
        Ok(Self {
            loads,
            last_level_halvings,
            translates_huge_pages: scattered < 2.0 * loads[1],
            page_fault: page_fault()?,
        })
    }
}

fn page_fault() -> Result<f64> {
    const PAGES: usize = 256;
    least_of_trials(|| {
        let start = Instant::now();
        // It is too small for a huge page.
        let mut memory = MmapMut::map_anon(PAGES * PAGE_BYTES as usize)?;
        memory.iter_mut().step_by(PAGE_BYTES as usize).for_each(|byte| *byte = 1);
        drop(black_box(memory));
        Ok(1e9 * start.elapsed().as_secs_f64() / PAGES as f64)
    })
}
