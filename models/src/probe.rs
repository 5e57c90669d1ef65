//! A model's link to the call that it is serving.

use crate::{Block, Call, Observer};

/// Names the calling thread, and takes the model's metadata accesses. Generic, so that placement
/// alone pays nothing for them.
pub(crate) trait Probe {
    fn thread(&self) -> usize;

    /// Threads are dealt to the cores in turn.
    #[inline(always)]
    fn core(&self, cores: usize) -> usize {
        if self.thread() < cores { self.thread() } else { self.thread() % cores }
    }

    fn read(&mut self, address: u64, bytes: u64);

    fn write(&mut self, address: u64, bytes: u64);

    /// A linear search: `route` gives the number of steps, and addresses that begin with theirs.
    fn walk<I: Iterator<Item = u64>>(&mut self, route: impl FnOnce() -> (u64, I));

    fn begin(&mut self, call: &Call);

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>);
}

/// Holds the thread.
pub(crate) struct Unobserved(pub u32);

impl Probe for Unobserved {
    fn thread(&self) -> usize {
        self.0 as usize
    }

    fn read(&mut self, _: u64, _: u64) {}

    fn write(&mut self, _: u64, _: u64) {}

    fn walk<I: Iterator<Item = u64>>(&mut self, _: impl FnOnce() -> (u64, I)) {}

    fn begin(&mut self, call: &Call) {
        self.0 = call.thread;
    }

    fn served(&mut self, _: &Call, _: Option<Block>, _: Option<Block>) {}
}

pub(crate) struct Observed<'a> {
    thread: u32,
    observer: &'a mut dyn Observer,
}

impl<'a> Observed<'a> {
    pub fn new(observer: &'a mut dyn Observer) -> Self {
        Self { thread: 0, observer }
    }
}

impl Probe for Observed<'_> {
    fn thread(&self) -> usize {
        self.thread as usize
    }

    fn read(&mut self, address: u64, bytes: u64) {
        self.observer.metadata_read(address, bytes);
    }

    fn write(&mut self, address: u64, bytes: u64) {
        self.observer.metadata_written(address, bytes);
    }

    fn walk<I: Iterator<Item = u64>>(&mut self, route: impl FnOnce() -> (u64, I)) {
        let (steps, addresses) = route();
        if steps > 0 {
            self.observer.metadata_walked(steps, &mut addresses.take(steps as usize));
        }
    }

    fn begin(&mut self, call: &Call) {
        self.thread = call.thread;
    }

    fn served(&mut self, call: &Call, old: Option<Block>, new: Option<Block>) {
        self.observer.served(call, old, new);
    }
}
