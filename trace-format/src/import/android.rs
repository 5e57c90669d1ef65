//! Android's `record_allocs`: `TID: malloc POINTER SIZE`, and so on.

use super::fields::{decimal, first_word, hex};
use super::heap::Call;
use super::{Fault, Parser, Session};
use crate::StackId;

const FORM: &str = "`TID: malloc PTR SIZE`, `calloc PTR N SIZE`, `realloc NEW OLD SIZE`, \
    `memalign PTR ALIGN SIZE`, `free PTR` or `thread_done 0x0`";

pub(super) struct Android;

pub(super) fn starts(line: &str) -> bool {
    let Some((thread, rest)) = line.split_once(':') else { return false };
    let name = first_word(rest.trim_ascii_start()).0;
    decimal(thread).is_some()
        && matches!(name, "malloc" | "calloc" | "realloc" | "memalign" | "free" | "thread_done")
}

impl Parser for Android {
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault> {
        let Line { thread, call, end_ns } = parse(line).ok_or(Fault::Malformed(FORM))?;
        let heap = session.heap()?;
        // Logs that were converted from an older form have 0 for every time.
        end_ns.filter(|&ns| ns > 0).map_or(Ok(()), |ns| heap.read_clock(ns / 1000))?;
        match call {
            Some((call, result)) => heap.add(thread, StackId::NONE, call, result),
            None => heap.end_thread(thread),
        }
    }
}

struct Line {
    thread: u64,
    /// With its result. `None` for the end of the thread.
    call: Option<(Call, u64)>,
    end_ns: Option<u64>,
}

fn parse(line: &str) -> Option<Line> {
    let (thread, rest) = line.split_once(':')?;
    let mut words = rest.split_ascii_whitespace();
    let (name, pointer) = (words.next()?, hex(words.next()?)?);
    let call = match name {
        "malloc" => Some(Call::malloc(decimal(words.next()?)?)),
        "calloc" => Some(Call::calloc(decimal(words.next()?)?, decimal(words.next()?)?)),
        "memalign" => Some(Call::memalign(decimal(words.next()?)?, decimal(words.next()?)?)),
        "realloc" => {
            Some(Call::Reallocate { address: hex(words.next()?)?, size: decimal(words.next()?)? })
        }
        "free" => Some(Call::Free { address: pointer }),
        "thread_done" => None,
        _ => return None,
    };
    let (times, end_ns) =
        words.try_fold((0, None), |(count, _), word| Some((count + 1, Some(decimal(word)?))))?;
    let (thread, expected_times) = (decimal(thread)?, if call.is_some() { 2 } else { 1 });
    let call = call.map(|call| (call, pointer));
    (times == 0 || times == expected_times).then_some(Line { thread, call, end_ns })
}
