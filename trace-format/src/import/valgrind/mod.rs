//! `valgrind --trace-malloc=yes`: `--PID-- malloc(100) = 0x10`.
//!
//! A call and its result are written apart, so another thread, another process, a message or the
//! program's own output can come between them. A process writes its prefix only if the last thing
//! that it wrote itself ended a line.

mod tokens;

use self::tokens::Returned;
use super::heap::{Call, NULL};
use super::{Fault, Parser, Session};

/// Twice as many threads as valgrind runs by default.
const MAX_WAITING: usize = 1000;
const PAGE_BYTES: u64 = 4096;
const MALFORMED: Fault = Fault::Malformed("a call such as `--PID-- malloc(SIZE) = POINTER`");

struct Waiting {
    process: u32,
    call: Call,
    quirk: Quirk,
}

/// How releases that wrap these functions depart from one result for each call.
#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    None,
    RepeatsResult,
    MayOmitResult,
}

#[derive(Default)]
pub(super) struct Valgrind {
    /// Calls without a result yet, oldest first.
    waiting: Vec<Waiting>,
    /// Processes whose next piece will have no prefix.
    mid_line: Vec<u32>,
    expected_repeat: Option<(u32, u64)>,
    /// The last piece was the newest of the calls that wait.
    follows_call: bool,
    unanswered: u64,
    vallocs: u64,
    /// Memcheck has printed its banner, and not yet a summary.
    awaits_summary: bool,
}

pub(super) fn starts(line: &str) -> bool {
    line.char_indices().any(|(at, _)| tokens::prefix(&line[at..]).is_some())
}

pub(super) fn holds_a_call(line: &str) -> bool {
    let mut prefixes = line.match_indices("--").filter_map(|(at, _)| tokens::prefix(&line[at..]));
    prefixes.any(|(_, rest)| tokens::call(rest.trim_ascii_start()).is_some())
}

impl Parser for Valgrind {
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault> {
        let (mut text, mut prefixed) = (line, None);
        let mut is_whole = !line.starts_with("--");
        while !text.is_empty() {
            let named = prefixed.take();
            let is_valgrinds = named.is_some() || !self.mid_line.is_empty();
            // The program's output can look like the start of a message, right before a call.
            let prefix = tokens::prefix(text).filter(|(prefix, rest)| {
                !prefix.is_message || rest.is_empty() || rest.starts_with(' ')
            });
            let rest = if let Some((prefix, rest)) = prefix {
                self.end_line(prefix.process);
                if prefix.is_message {
                    return self.message(prefix.process, rest, session);
                }
                prefix
                    .microseconds
                    .map_or(Ok(()), |now| session.read_clock(prefix.process, now))?;
                (prefixed, is_whole) = (Some(prefix.process), false);
                rest
            } else if is_valgrinds && let Some((call, rest)) = tokens::call(text) {
                let process = self.writer(named, session)?;
                is_whole = matches!(call, Call::Free { .. });
                self.begin(process, call, &text[..text.len() - rest.len()], session)?;
                self.follows_call = !is_whole;
                if is_whole && rest.is_empty() {
                    self.end_line(process);
                }
                rest
            } else if is_valgrinds && let Some((result, rest)) = tokens::result(text) {
                let process = self.writer(named, session)?;
                self.end_line(process);
                match (result, std::mem::take(&mut self.follows_call)) {
                    (Returned::Address(address), _) => {
                        self.answer(process, address, named.is_some(), session)?;
                    }
                    (Returned::Number(0), true) => {
                        self.waiting.pop_if(|refused| refused.process == process);
                    }
                    (Returned::Number(_), _) => {}
                }
                is_whole = true;
                rest
            } else if is_valgrinds && is_damaged(text, named.is_some()) {
                return Err(MALFORMED);
            } else if named.is_some() {
                // One of the notes that -v adds.
                break;
            } else {
                // The program's output, or the first line of an error report.
                let next = text.bytes().skip(1).position(|byte| b"-=*".contains(&byte));
                next.map_or("", |at| &text[at + 1..])
            };
            text = rest.trim_ascii_start();
        }
        if session.line_is_unterminated && !is_whole { Err(MALFORMED) } else { Ok(()) }
    }

    fn finish(&mut self, session: &mut Session) {
        if self.awaits_summary {
            session.truncate("the log ends before valgrind's summary".into());
        }
        let unanswered = self.unanswered + self.waiting.len() as u64;
        session.count(unanswered, "calls left out because the log has no result for them");
        session
            .count(self.vallocs, "calls of valloc left out because the log has no size for them");
    }
}

/// Whether text that is no token was meant to be one.
fn is_damaged(text: &str, follows_prefix: bool) -> bool {
    let Some(name) = tokens::function(text).filter(|_| follows_prefix) else {
        return text.starts_with("= 0x");
    };
    name.starts_with("_Z")
        || ["alloc", "free", "align"].iter().any(|part| name.contains(part))
        || text.contains(") = 0x")
}

impl Valgrind {
    fn end_line(&mut self, process: u32) {
        self.mid_line.retain(|&other| other != process);
    }

    fn message(&mut self, process: u32, text: &str, session: &mut Session) -> Result<(), Fault> {
        self.awaits_summary &= !text.contains(" SUMMARY:");
        self.awaits_summary |= text.starts_with(" Using Valgrind-");
        let Some(command) = text.strip_prefix(" Command: ") else { return Ok(()) };
        session.start(Some(process), tokens::command(command))
    }

    fn writer(&self, named: Option<u32>, session: &mut Session) -> Result<u32, Fault> {
        if named.is_none() && self.mid_line.len() > 1 {
            let doubt = "two processes wrote at once, which valgrind's --log-file=NAME.%p prevents";
            session.guess(doubt, "takes the later one")?;
        }
        named.or(self.mid_line.last().copied()).ok_or(MALFORMED)
    }

    fn begin(
        &mut self,
        process: u32,
        call: Call,
        text: &str,
        session: &mut Session,
    ) -> Result<(), Fault> {
        let function = tokens::function(text).unwrap_or_default();
        if self.waiting.len().max(self.mid_line.len()) == MAX_WAITING {
            return Err("calls without a result are over the limit of 1,000".into());
        }
        self.end_line(process);
        self.mid_line.push(process);
        // Older releases hand these two cases of realloc on, and print both calls.
        let outer = match (function, call) {
            ("malloc", Call::Allocate(request)) => {
                Some(Call::Reallocate { address: NULL, size: request.size })
            }
            ("free", Call::Free { address }) => Some(Call::Reallocate { address, size: 0 }),
            _ => None,
        };
        if let Some(at) = self.waiting.iter().rposition(|earlier| earlier.process == process) {
            let is_lost = self.waiting[at].quirk == Quirk::MayOmitResult;
            if is_lost || Some(self.waiting[at].call) == outer {
                self.unanswered += u64::from(is_lost);
                self.waiting.remove(at);
            }
        }
        if let Call::Free { .. } = call {
            return session.add(process, 0, call, NULL);
        }
        let quirk = match function {
            "reallocarray" | "reallocf" => Quirk::RepeatsResult,
            "posix_memalign" | "aligned_alloc" if text.contains("(al ") => Quirk::MayOmitResult,
            _ => Quirk::None,
        };
        self.waiting.push(Waiting { process, call, quirk });
        Ok(())
    }

    /// A result that `is_apart` from its call has a line to itself.
    fn answer(
        &mut self,
        process: u32,
        result: u64,
        is_apart: bool,
        session: &mut Session,
    ) -> Result<(), Fault> {
        if self.expected_repeat.take_if(|repeat| *repeat == (process, result) && is_apart).is_some()
        {
            return Ok(());
        }
        let mut own = (0..self.waiting.len()).filter(|&at| self.waiting[at].process == process);
        let Some(at) = (if is_apart { own.next() } else { own.next_back() }) else {
            // In recent releases, valloc writes its result and nothing else.
            if result.is_multiple_of(PAGE_BYTES) {
                self.vallocs += u64::from(result != NULL);
                return Ok(());
            }
            return session.guess("no call awaits this result", "skips it");
        };
        if is_apart && own.any(|other| self.waiting[other].call != self.waiting[at].call) {
            let doubt = "threads are interleaved, so this may answer any of several calls";
            session.guess(doubt, "takes the earliest")?;
        }
        let Waiting { call, quirk, .. } = self.waiting.remove(at);
        if quirk == Quirk::RepeatsResult {
            self.expected_repeat = Some((process, result));
        }
        session.add(process, 0, call, result)
    }
}
