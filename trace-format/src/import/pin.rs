//! Intel Pin's `malloctrace`: `malloc(0x18)`, then `returns 0x602010`; and `free(0x602010)`.
//!
//! Pin misses the return of a malloc that ends in a jump, as the loader's often does. So a result
//! answers the call before it. Threads give themselves away later, by a result that follows no call.

use super::fault::push;
use super::fields::hex;
use super::heap::{Call, NULL};
use super::{Fault, Parser, Session};
use crate::StackId;

struct Waiting {
    size: u64,
    /// malloc's first call enters it twice, so this is probably the same call as the next.
    is_repeated: bool,
}

#[derive(Default)]
pub(super) struct Pin {
    /// The mallocs that have not returned, oldest first.
    waiting: Vec<Waiting>,
    /// A malloc has begun since the last result.
    awaits_result: bool,
    /// Until its block is freed.
    last_result: Option<u64>,
}

pub(super) fn starts(line: &str) -> bool {
    line.starts_with("malloc(") || line.starts_with("free(")
}

impl Parser for Pin {
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault> {
        let argument = |name| hex(line.strip_prefix(name)?.strip_suffix(')')?);
        if let Some(size) = argument("malloc(") {
            if let Some(last) = self.waiting.last_mut().filter(|_| self.awaits_result) {
                last.is_repeated = last.size == size;
            }
            self.awaits_result = true;
            push(&mut self.waiting, Waiting { size, is_repeated: false })
        } else if let Some(address) = argument("free(") {
            self.last_result.take_if(|last| *last == address);
            session.heap()?.add(0, StackId::NONE, Call::Free { address }, NULL)
        } else if let Some(result) =
            line.strip_prefix("returns").and_then(|rest| hex(rest.trim_ascii_start()))
        {
            self.returns(result, session)
        } else {
            Err(Fault::Malformed("`malloc(SIZE)`, `returns POINTER` or `free(POINTER)`"))
        }
    }

    fn finish(&mut self, session: &mut Session) {
        let unanswered = self.waiting.iter().filter(|call| !call.is_repeated).count();
        session.count(unanswered as u64, "calls left out because the log has no result for them");
    }
}

impl Pin {
    fn returns(&mut self, result: u64, session: &mut Session) -> Result<(), Fault> {
        let follows_call = std::mem::take(&mut self.awaits_result);
        if self.last_result.replace(result) == Some(result) && !follows_call {
            return Ok(());
        }
        let Some(Waiting { size, .. }) = self.waiting.pop() else {
            return session.guess("no malloc awaits this result", "skips it");
        };
        if !follows_call {
            let doubt = "threads are interleaved, so this and earlier results may answer any of several mallocs";
            session.guess(doubt, "takes the latest")?;
        }
        session.heap()?.add(0, StackId::NONE, Call::malloc(size), result)
    }
}
