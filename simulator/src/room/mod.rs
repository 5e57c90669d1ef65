//! Keeps replays within the memory that there is, by running allocators in turns.
//!
//! A turn has as many as are likely to fit. What an allocator really takes is known only once it
//! has run, so a [`Watch`] ends a turn that comes near a limit, and it is tried again with fewer.

mod cgroup;
mod limits;
mod need;

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use heapsmith_trace::{Event, Trace};

use self::limits::{Left, Limits, Room};
pub(crate) use self::need::{HeapSize, Need};

/// Reading the limits takes a fraction of a millisecond.
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
const EVENTS_BETWEEN_LOOKS: usize = 1 << 16;

impl Room {
    /// What is kept back for the growth between two looks.
    fn reserve(self) -> Self {
        let part = |left: Left| Left { bytes: left.bytes / 16 + (8 << 20), ..left };
        Self { own: part(self.own), child: part(self.child), shared: part(self.shared) }
    }

    fn without(self, other: Self) -> Self {
        let less =
            |left: Left, by: Left| Left { bytes: left.bytes.saturating_sub(by.bytes), ..left };
        Self { own: less(self.own, other.own), shared: less(self.shared, other.shared), ..self }
    }

    /// The bytes that are wanted under a limit that does not leave them, and that limit.
    fn lacks(self, need: Need) -> Option<(u64, Left)> {
        let wanted = [(need.own, self.own), (need.own.saturating_add(need.children), self.shared)];
        wanted.into_iter().find(|(bytes, left)| *bytes > left.bytes)
    }
}

/// How much more memory this process and its children may take together.
pub fn available_bytes() -> Result<u64> {
    Ok(Limits::find()?.room()?.shared.bytes)
}

/// A turn came near a limit. It has what that limit left at the start.
#[derive(Debug)]
struct Shortage(Left);

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "it needs more than the {} that is left {}",
            ByteSize(self.0.bytes),
            self.0.under
        )
    }
}

impl std::error::Error for Shortage {}

/// Looks at the limits during one turn.
pub(crate) struct Watch<'a> {
    limits: &'a Limits,
    at_start: Room,
    looked: Instant,
}

impl<'a> Watch<'a> {
    fn start(limits: &'a Limits) -> Result<Self> {
        Ok(Self { limits, at_start: limits.room()?, looked: Instant::now() })
    }

    fn usable_at_start(&self) -> Room {
        self.at_start.without(self.at_start.reserve())
    }

    /// For after each batch of calls. Its error must be passed on.
    pub fn look(&mut self) -> Result<()> {
        if self.looked.elapsed() < BETWEEN_LOOKS {
            return Ok(());
        }
        self.make_sure_of(Need { own: 1, children: 0 })
    }

    /// For before a step that takes much at once.
    pub fn make_sure_of(&mut self, need: Need) -> Result<()> {
        let (room, start) = (self.limits.room()?.without(self.at_start.reserve()), self.at_start);
        self.looked = Instant::now();
        let Some((_, left)) = room.lacks(need) else { return Ok(()) };
        Err(Shortage(if left == room.own { start.own } else { start.shared }).into())
    }
}

/// Shares memory out among the replays of one trace.
pub(crate) struct Turns<'a> {
    trace: &'a Path,
    limits: Limits,
    pub heap: HeapSize,
}

/// Of the work of `all` allocators, when that share of a turn is done.
pub(crate) fn share_done(turn: &Range<usize>, all: usize, share: f64) -> f64 {
    (turn.start as f64 + share * turn.len() as f64) / all as f64
}

fn lack_of_memory(trace: &Path) -> String {
    format!("there is not enough memory to replay {}", trace.display())
}

impl<'a> Turns<'a> {
    /// Reads the trace once, to count its objects.
    pub fn new(trace: &'a Trace) -> Result<Self> {
        // This starts the threads, so that their stacks are counted.
        rayon::current_num_threads();
        let limits = Limits::find()?;
        let (mut watch, mut events, mut objects) = (Watch::start(&limits)?, trace.events(), 0);
        let mut count = |event| {
            if let Event::Allocate { object, .. } = event {
                objects = objects.max(u64::from(object.0) + 1);
            }
        };
        while events.read(EVENTS_BETWEEN_LOOKS, &mut count)? > 0 {
            watch.look().map_err(|error| error.context(lack_of_memory(trace.path())))?;
        }
        let heap = HeapSize { objects, live_bytes: trace.summary().peak_live_bytes };
        Ok(Self { trace: trace.path(), limits, heap })
    }

    /// Fails before any work if one of the allocators cannot fit even by itself.
    pub fn check(&self, needs: &[(&str, Need)]) -> Result<()> {
        let room = Watch::start(&self.limits)?.usable_at_start();
        let lacking: Vec<(&str, u64, Left)> = (needs.iter())
            .filter_map(|&(name, need)| {
                let heap = self.heap.replayer(0).children.min(need.children);
                let in_child = (heap > room.child.bytes).then_some((heap, room.child));
                let (bytes, left) = room.lacks(need + self.heap.reading()).or(in_child)?;
                Some((name, bytes, left))
            })
            .collect();
        let Some(&(name, bytes, left)) = lacking.first() else { return Ok(()) };
        let names: Vec<&str> = lacking.iter().map(|&(name, ..)| name).collect();
        let advice = if lacking.len() < needs.len() {
            format!("name allocators other than {}", names.join(", "))
        } else {
            "give it more, or record a smaller run".into()
        };
        bail!(
            "{}: {name} needs at least {} for {} live objects, and {} is left {}; {advice}",
            lack_of_memory(self.trace),
            ByteSize(bytes),
            self.heap.objects,
            ByteSize(left.bytes),
            left.under
        )
    }

    /// What a replayer may have, as in "1.0 GiB under `ulimit -v`", if that is limited.
    pub fn limit_of_replayers(&self) -> Result<Option<String>> {
        let Left { bytes, under } = self.limits.room()?.child;
        Ok(self.limits.bound_each_process().then(|| format!("{} {under}", ByteSize(bytes))))
    }

    /// Calls `run` on ranges of the allocators until all have had a turn, and joins what it returns.
    pub fn take<T>(
        &self,
        needs: &[(&str, Need)],
        mut run: impl FnMut(Range<usize>, &mut Watch) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (mut outcomes, mut next, mut most) = (Vec::new(), 0, needs.len());
        while next < needs.len() {
            let mut watch = Watch::start(&self.limits)?;
            let totals = needs[next..].iter().scan(self.heap.reading(), |total, (_, need)| {
                *total = *total + need.likely();
                Some(*total)
            });
            // Whoever limits each process is unlikely to want several of that size at once.
            let mut room = watch.usable_at_start();
            room.shared = room.shared.min(room.own);
            let count =
                totals.take_while(|&total| room.lacks(total).is_none()).count().clamp(1, most);
            match run(next..next + count, &mut watch) {
                Ok(more) => {
                    outcomes.extend(more);
                    next += count;
                }
                Err(error) if !error.is::<Shortage>() => return Err(error),
                Err(_) if count > 1 => most = count / 2,
                Err(error) => bail!("{} on {}: {error}", lack_of_memory(self.trace), needs[next].0),
            }
            // SAFETY: it only hands free pages back to the kernel, where the next turn can see them.
            unsafe { libc::malloc_trim(0) };
        }
        Ok(outcomes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_that_runs_short_is_tried_again_with_fewer_until_one_is_too_many() {
        let heap = HeapSize { objects: 1, live_bytes: 1 };
        let turns = Turns { trace: "t.hst".as_ref(), limits: Limits::find().unwrap(), heap };
        let needs = ["a", "b", "c", "d", "e"].map(|name| (name, Need::default()));
        let take = |fits: fn(&Range<usize>) -> bool| {
            turns.take(&needs, |turn, watch| {
                watch.make_sure_of(Need {
                    own: 0,
                    children: if fits(&turn) { 0 } else { 1 << 60 },
                })?;
                Ok(vec![turn])
            })
        };
        assert_eq!(take(|turn| turn.len() <= 2).unwrap(), [0..2, 2..4, 4..5]);
        let refusal = take(|turn| !turn.contains(&3)).unwrap_err().to_string();
        assert!(refusal.contains("replay t.hst on d: it needs more than the "), "{refusal}");
    }
}
