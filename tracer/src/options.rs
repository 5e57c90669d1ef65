//! The choices that a recording takes.

use std::time::Duration;

use crate::{Accesses, Channel, Drive, Tracer};

/// How to record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// For a server: how to put it to work.
    pub drive: Option<Drive>,
    /// The most frames to keep of each call stack, up to 256; 0 for no stacks.
    pub stack_depth: u16,
    /// Let `malloc_usable_size` report the allocator's slack instead of the requested size.
    pub real_usable_size: bool,
    /// Keep the traces of the command's other processes, beside the output.
    pub other_traces: bool,
    /// What watches the program.
    pub tracer: Tracer,
    /// Which accesses it records, if it can see any.
    pub accesses: Accesses,
    /// For a guest: how its records leave it.
    pub channel: Channel,
    /// For a guest: how long it may take to report its first call.
    pub guest_patience: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            drive: None,
            stack_depth: 64,
            real_usable_size: false,
            other_traces: true,
            tracer: Tracer::Preload,
            accesses: Accesses::None,
            channel: Channel::Port,
            guest_patience: Duration::from_secs(30),
        }
    }
}
