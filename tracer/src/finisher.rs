//! Names the frames of each ended process and completes its trace, on a thread of its own: reading
//! debug information would keep the processes that still run waiting.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use heapsmith_sites::Symbolizer;
use heapsmith_trace::{Error, TraceWriter};
use nix::sys::resource::{Resource, getrlimit};

/// Each holds a descriptor and its tables.
const MOST_WAITING: usize = 16;
const ROOM_FOR_DEBUG_INFORMATION: u64 = 1 << 30;

pub(crate) struct Finisher {
    queue: SyncSender<(usize, TraceWriter)>,
    thread: JoinHandle<Vec<(usize, Error)>>,
}

/// A limit that was meant for the program binds heapsmith too. Running out of memory would cost the
/// trace, while `info` can add lines later.
fn is_short_of_memory() -> bool {
    let limits = [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].map(getrlimit);
    limits.into_iter().flatten().any(|(limit, _)| limit < ROOM_FOR_DEBUG_INFORMATION)
}

pub(crate) fn name_frames(writer: &mut TraceWriter, symbolizer: &Symbolizer) {
    let table = writer.stacks();
    for (frame, locations) in symbolizer.locate(table.call_stacks()) {
        table.name(frame, locations);
    }
}

impl Finisher {
    pub fn start() -> Self {
        let (queue, waiting) = sync_channel::<(usize, TraceWriter)>(MOST_WAITING);
        let thread = std::thread::spawn(move || {
            let symbolizer = if is_short_of_memory() {
                Symbolizer::without_lines()
            } else {
                Symbolizer::default()
            };
            let finish = |(process, mut writer): (usize, TraceWriter)| {
                name_frames(&mut writer, &symbolizer);
                Some((process, writer.finish().err()?))
            };
            waiting.into_iter().filter_map(finish).collect()
        });
        Self { queue, thread }
    }

    pub fn finish(&self, process: usize, writer: TraceWriter) {
        // It fails only if the thread has panicked, which `wait` passes on.
        let _ = self.queue.send((process, writer));
    }

    /// Returns the processes whose traces could not be completed.
    pub fn wait(self) -> Vec<(usize, Error)> {
        drop(self.queue);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
