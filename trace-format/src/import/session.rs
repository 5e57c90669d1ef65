//! One import: a heap for each process in the log, of which one is kept.

use std::cmp::Reverse;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::fault::{Fault, push};
use super::heap::{Call, Heap, Reuse};
use super::{ImportOptions, Imported, LogFormat};
use crate::{Origin, StackId, TraceWriter};

const MAX_PROCESSES: usize = 1 << 16;
/// A program that makes fewer before its `exec` is only a wrapper, such as `env`.
const BUSY_PRELUDE_CALLS: u64 = 10_000;
const LISTED_PROCESSES: usize = 8;

struct Process {
    id: Option<u32>,
    heap: Heap,
    /// Calls that went unread because `--process` names another.
    skipped: u64,
    is_replaced: bool,
}

impl Process {
    fn calls(&self) -> u64 {
        self.heap.writer.summary().calls() + self.skipped
    }
}

pub(super) struct Session<'a> {
    pub line_is_unterminated: bool,
    format: LogFormat,
    destination: &'a Path,
    options: &'a ImportOptions,
    processes: Vec<Process>,
    /// An id stands for its latest program, since `exec` keeps the id and drops the heap.
    latest: FxHashMap<Option<u32>, usize>,
    remarks: Vec<String>,
    truncated: bool,
    guesses: u64,
}

impl<'a> Session<'a> {
    pub fn new(format: LogFormat, destination: &'a Path, options: &'a ImportOptions) -> Self {
        Self {
            line_is_unterminated: false,
            format,
            destination,
            options,
            processes: Vec::new(),
            latest: FxHashMap::default(),
            remarks: Vec::new(),
            truncated: false,
            guesses: 0,
        }
    }

    /// Begins a new heap. `id` is absent in formats that have only one.
    pub fn start(&mut self, id: Option<u32>, command: Vec<String>) -> Result<(), Fault> {
        let origin = Origin::new(command, &format!("import:{}", self.format.name()));
        self.start_from(id, &Origin { process_id: id, ..origin })
    }

    pub fn start_from(&mut self, id: Option<u32>, origin: &Origin) -> Result<(), Fault> {
        if id.is_none() && !self.processes.is_empty() {
            return Err("the command must be given once, before any call or stack".into());
        }
        if self.processes.len() == MAX_PROCESSES {
            return Err("processes are over the limit of 2^16".into());
        }
        let reuse = match self.format {
            LogFormat::Android | LogFormat::Logalloc => Reuse::LoggedLate,
            LogFormat::Heaptrack | LogFormat::Pin => Reuse::FreedUnseen,
            _ => Reuse::Ambiguous,
        };
        let writer = TraceWriter::deferred(self.destination, origin);
        let heap = Heap::new(writer, reuse, self.options.guess);
        if let Some(earlier) = self.latest.insert(id, self.processes.len()) {
            self.processes[earlier].is_replaced = true;
        }
        push(&mut self.processes, Process { id, heap, skipped: 0, is_replaced: false })
    }

    /// The heap of a format that has only one.
    pub fn heap(&mut self) -> Result<&mut Heap, Fault> {
        Ok(&mut self.process(None)?.heap)
    }

    /// Adds a call in a format that names processes.
    pub fn add(&mut self, id: u32, thread: u64, call: Call, result: u64) -> Result<(), Fault> {
        let is_wanted = self.options.process.is_none_or(|wanted| wanted == id);
        let may_be_cut = self.line_is_unterminated;
        let process = self.process(Some(id))?;
        // These formats end a line with the result, so a cut one can name another block.
        let stays = matches!(call, Call::Reallocate { address, .. } if address == result);
        if may_be_cut && !stays && process.heap.is_live(result) {
            return Err(Fault::Malformed("a whole result"));
        }
        if !is_wanted {
            process.skipped +=
                u64::from(result != 0 || matches!(call, Call::Free { address: 1.. }));
            return Ok(());
        }
        process.heap.add(thread, StackId::NONE, call, result)
    }

    /// Notes the time in a format that names processes.
    pub fn read_clock(&mut self, id: u32, microseconds: u64) -> Result<(), Fault> {
        if self.options.process.is_some_and(|wanted| wanted != id) {
            return Ok(());
        }
        self.process(Some(id))?.heap.read_clock(microseconds)
    }

    /// Refuses the line, unless the user has allowed guesses.
    pub fn guess(&mut self, doubt: &str, likeliest: &str) -> Result<(), Fault> {
        if !self.options.guess {
            return Err(Fault::Refused(format!("{doubt}; --guess {likeliest}")));
        }
        self.guesses += 1;
        Ok(())
    }

    pub fn remark(&mut self, remark: String) {
        self.remarks.push(remark);
    }

    /// Remarks on `count` things, if there are any.
    pub fn count(&mut self, count: u64, things: &str) {
        if count > 0 {
            self.remark(format!("{things}: {count}"));
        }
    }

    /// Only the first sign of a cut is reported; others follow from it.
    pub fn truncate(&mut self, cause: String) {
        if !std::mem::replace(&mut self.truncated, true) {
            self.remark(format!("{cause}; the trace is marked truncated"));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.processes.iter().all(|process| process.calls() == 0)
    }

    pub fn finish(mut self) -> Result<Imported, Fault> {
        let mut heap = self.choose()?;
        heap.stop_clock()?;
        let unknown = heap.writer.summary().unknown_blocks.saturating_sub(heap.freed_unseen);
        self.count(unknown, "frees and reallocations of unknown blocks");
        self.count(heap.freed_unseen, "blocks taken as freed when their address was used again");
        self.count(heap.overtaken(), "blocks left live although their address was used again");
        self.count(self.guesses, "ambiguous lines that were guessed at");
        heap.writer.count_unknown_blocks(heap.overtaken());
        if self.truncated {
            heap.writer.mark_truncated();
        }
        Ok(Imported { format: self.format, summary: heap.writer.finish()?, remarks: self.remarks })
    }

    fn process(&mut self, id: Option<u32>) -> Result<&mut Process, Fault> {
        if !self.latest.contains_key(&id) {
            self.start(id, Vec::new())?;
        }
        Ok(&mut self.processes[self.latest[&id]])
    }

    fn choose(&mut self) -> Result<Heap, Fault> {
        let mut processes = std::mem::take(&mut self.processes);
        // An exported trace must come back even if it is empty.
        let may_be_empty = self.format == LogFormat::Heapsmith;
        processes.retain(|process| process.calls() > 0 || may_be_empty);
        processes.sort_by_key(|process| {
            (process.is_replaced && process.calls() < BUSY_PRELUDE_CALLS, Reverse(process.calls()))
        });
        let name = self.format.name();
        let Some(busiest) = processes.first() else {
            let advice = match self.format {
                LogFormat::Valgrind => "; valgrind needs --trace-malloc=yes",
                _ if self.truncated => " before it is cut",
                _ => "",
            };
            return Err(Fault::Refused(format!("read as {name}, it has no allocations{advice}")));
        };
        let index = match self.options.process {
            None => 0,
            Some(_) if busiest.id.is_none() => {
                return Err(Fault::Refused(format!(
                    "{name} logs have no processes to choose from"
                )));
            }
            Some(id) => {
                processes.iter().position(|process| process.id == Some(id)).ok_or_else(|| {
                    Fault::Refused(format!("process {id} has no calls; try {}", list(&processes)))
                })?
            }
        };
        let kept = processes.remove(index);
        if !processes.is_empty() {
            self.remark(format!(
                "kept process {}, and left out {}; --process PID chooses",
                kept.id.unwrap_or_default(),
                list(&processes)
            ));
        }
        Ok(kept.heap)
    }
}

fn list(processes: &[Process]) -> String {
    let describe = |one: &Process| {
        let name = one.heap.writer.origin().command.first().map(|name| format!(" of {name:.60?}"));
        format!("{} ({} calls{})", one.id.unwrap_or(0), one.calls(), name.unwrap_or_default())
    };
    let mut items: Vec<String> = processes.iter().take(LISTED_PROCESSES).map(describe).collect();
    if processes.len() > LISTED_PROCESSES {
        items.push(format!("{} more", processes.len() - LISTED_PROCESSES));
    }
    items.join(", ")
}
