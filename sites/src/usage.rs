//! Adds up a trace's calls by site.

use anyhow::{Context, Result};
use heapsmith_trace::{CallStacks, Event, ObjectId, StackId, Trace};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::growth::{Growth, History};
use crate::places::{Places, places_of};
use crate::wrappers::{SizeRange, Wrappers};
use crate::{Distribution, Place, Symbolizer};

const SHOWN_CALLERS: usize = 7;

/// What one place in the program asked for. A reallocation ends a block and starts another.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The site, and then the first few of its most frequent callers. Empty for calls that have no
    /// stack.
    pub stack: Vec<Place>,
    /// Allocations and reallocations.
    pub calls: u64,
    /// The sum of their sizes.
    pub bytes: u64,
    /// The bytes of its blocks that were live when the whole heap peaked.
    pub bytes_at_peak: u64,
    /// The bytes of its blocks that were never freed.
    pub final_bytes: u64,
    /// How those came about, if there are any.
    pub growth: Option<Growth>,
    /// The bytes of all its anonymous mappings, reservations aside.
    pub mapped_bytes: u64,
    /// Of its blocks, in bytes.
    pub sizes: Distribution,
    /// Of its blocks that ended, in calls by the whole program.
    pub lifetimes: Distribution,
}

/// How a program used its heap.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// In the order of their first calls.
    pub sites: Vec<Site>,
    /// Over all sites.
    pub sizes: Distribution,
    /// Over all sites.
    pub lifetimes: Distribution,
    /// The requested bytes that were never freed.
    pub final_live_bytes: u64,
    site_of_stack: Vec<u32>,
    stacks: CallStacks,
    /// By stack: how many of its places lie within wrappers.
    wrapped_places: Vec<u16>,
}

struct StackUse {
    stack: StackId,
    calls: u64,
    sizes: SizeRange,
}

impl Usage {
    /// Reads the whole trace twice. Functions named in `wrappers` are looked through, besides those
    /// that are recognised.
    pub fn of(trace: &Trace, wrappers: &[String]) -> Result<Self> {
        let mut stacks = trace.call_stacks()?;
        let used = used_stacks(trace, stacks.stack_count())?;
        Symbolizer::default().fill_in(&mut stacks);
        let places = Places::new(&stacks);
        let ranges: Vec<_> = used.iter().map(|used| (used.stack, used.sizes)).collect();
        let wrappers = Wrappers::find(&places, &ranges, wrappers);

        let (mut site_of_stack, mut site_at) =
            (vec![0; stacks.stack_count()], FxHashMap::default());
        let (mut busiest, mut wrapped_places): (Vec<&StackUse>, _) =
            (Vec::new(), vec![0; stacks.stack_count()]);
        for used in &used {
            let outside = wrappers.outside(used.stack);
            wrapped_places[used.stack.0 as usize] =
                (places.of(used.stack).len() - outside.len()) as u16;
            let site = *site_at.entry(outside.first().copied()).or_insert(busiest.len());
            site_of_stack[used.stack.0 as usize] = site as u32;
            match busiest.get_mut(site) {
                Some(busiest) if busiest.calls < used.calls => *busiest = used,
                Some(_) => {}
                None => busiest.push(used),
            }
        }
        let mut usage = Self { site_of_stack, stacks, wrapped_places, ..Self::default() };
        let describe =
            |used: &StackUse| Site { stack: usage.shown_stack(used.stack), ..Site::default() };
        usage.sites = busiest.into_iter().map(describe).collect();
        usage.final_live_bytes = add_up(trace, &usage.site_of_stack, &mut usage.sites)?;
        for site in &usage.sites {
            usage.sizes.include(&site.sizes);
            usage.lifetimes.include(&site.lifetimes);
        }
        Ok(usage)
    }

    /// A stack's site, and then all its callers.
    pub fn whole_stack(&self, stack: StackId) -> impl Iterator<Item = Place> {
        let wrapped = self.wrapped_places.get(stack.0 as usize);
        let known = wrapped.map(|&wrapped| places_of(&self.stacks, stack).skip(wrapped.into()));
        known.into_iter().flatten()
    }

    /// As much of that as a [`Site`] has.
    pub fn shown_stack(&self, stack: StackId) -> Vec<Place> {
        self.whole_stack(stack).take(1 + SHOWN_CALLERS).collect()
    }

    /// The build id of the module at this path; empty if it has none.
    pub fn build_id(&self, path: &str) -> &str {
        self.stacks.modules().iter().find(|it| it.path == path).map_or("", |it| &it.build_id)
    }

    pub(crate) fn has_build(&self, id: &str) -> bool {
        !id.is_empty() && self.stacks.modules().iter().any(|module| module.build_id == id)
    }

    /// The index of the site that a stack in one of the trace's events belongs to.
    pub fn site_of(&self, stack: StackId) -> Option<usize> {
        self.site_of_stack.get(stack.0 as usize).map(|&site| site as usize)
    }
}

fn used_stacks(trace: &Trace, stack_count: usize) -> Result<Vec<StackUse>> {
    let (mut used, mut position) = (Vec::new(), vec![u32::MAX; stack_count]);
    trace.events().with_mappings().read(usize::MAX, |event| {
        let (stack, size) = match event {
            Event::Allocate { stack, request, .. } => (stack, request.size),
            Event::Reallocate { stack, size, .. } | Event::Map { stack, size, .. } => (stack, size),
            _ => return,
        };
        let position = &mut position[stack.0 as usize];
        if *position == u32::MAX {
            *position = used.len() as u32;
            used.push(StackUse { stack, calls: 0, sizes: (size, size) });
        }
        let used: &mut StackUse = &mut used[*position as usize];
        used.calls += 1;
        used.sizes = (used.sizes.0.min(size), used.sizes.1.max(size));
    })?;
    Ok(used)
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Block {
    site: u32,
    birth: u64,
}

struct Tally<'a> {
    sites: &'a mut [Site],
    live_bytes: Vec<u64>,
    /// By object.
    blocks: Vec<Block>,
    calls: u64,
    history: History,
}

impl Tally<'_> {
    #[inline]
    fn start(&mut self, object: ObjectId, site: u32, size: u64) {
        let block = Block { site, birth: self.calls };
        match self.blocks.get_mut(object.0 as usize) {
            Some(old) => *old = block,
            None => self.blocks.push(block),
        }
        self.live_bytes[site as usize] += size;
        let site = &mut self.sites[site as usize];
        site.calls += 1;
        site.bytes = site.bytes.saturating_add(size);
        site.sizes.add(size);
    }

    #[inline]
    fn end(&mut self, object: ObjectId, size: u64) {
        let Block { site, birth } = self.blocks[object.0 as usize];
        self.live_bytes[site as usize] -= size;
        self.sites[site as usize].lifetimes.add(self.calls - birth);
    }
}

/// Returns the bytes that are live at the end.
fn add_up(trace: &Trace, site_of_stack: &[u32], sites: &mut [Site]) -> Result<u64> {
    const BATCH: usize = 1 << 16;
    if sites.is_empty() {
        return Ok(0);
    }
    let site_of = |stack: StackId| site_of_stack.get(stack.0 as usize).copied().unwrap_or(0);
    let (mut events, summary) = (trace.events().with_mappings().with_time(), trace.summary());
    let (live_bytes, history) = (vec![0; sites.len()], History::new(summary));
    let mut tally = Tally { live_bytes, sites, blocks: Vec::new(), calls: 0, history };
    loop {
        let no_room = || {
            format!("{}: there is not enough memory for its live objects", trace.path().display())
        };
        tally.blocks.try_reserve(BATCH).ok().with_context(no_room)?;
        let count = events.read(BATCH, |event| {
            match event {
                Event::Allocate { object, request, stack, .. } => {
                    tally.start(object, site_of(stack), request.size)
                }
                Event::Reallocate { object, old_size, size, stack, .. } => {
                    tally.end(object, old_size);
                    tally.start(object, site_of(stack), size);
                }
                Event::Free { object, size, .. } => tally.end(object, size),
                Event::Map { size, reserved: false, stack, .. } => {
                    let mapped = &mut tally.sites[site_of(stack) as usize].mapped_bytes;
                    return *mapped = mapped.saturating_add(size);
                }
                Event::Time { microseconds, .. } => {
                    tally.history.reach_time(microseconds);
                    return tally.history.note(tally.calls, &tally.live_bytes);
                }
                _ => return,
            }
            tally.calls += 1;
            tally.history.note(tally.calls, &tally.live_bytes);
            if tally.calls == summary.calls_at_peak {
                tally
                    .sites
                    .iter_mut()
                    .zip(&tally.live_bytes)
                    .for_each(|(site, &live)| site.bytes_at_peak = live);
            }
        })?;
        if count < BATCH {
            for (index, (site, &bytes)) in tally.sites.iter_mut().zip(&tally.live_bytes).enumerate()
            {
                (site.final_bytes, site.growth) = (bytes, tally.history.growth(index, bytes));
            }
            return Ok(events.live_bytes());
        }
    }
}
