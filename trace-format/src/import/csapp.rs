//! The CS:APP malloc lab's `.rep` files: four numbers, then `a ID SIZE`, `r ID SIZE` and `f ID`.

use super::fields::{decimal, first_word};
use super::heap::{Call, NULL};
use super::{Fault, Parser, Session};
use crate::StackId;

const HEADER_LINES: usize = 4;
/// The lab's editions disagree on the header, but all have the number of calls here.
const CALL_COUNT: usize = 2;

#[derive(Default)]
pub(super) struct Csapp {
    header: Vec<u64>,
    calls: u64,
    last_size: Option<u64>,
    sizes_left_out: u64,
}

pub(super) fn starts(line: &str) -> bool {
    decimal(line).is_some()
}

impl Parser for Csapp {
    fn line(&mut self, line: &str, session: &mut Session) -> Result<(), Fault> {
        if self.header.len() < HEADER_LINES {
            let malformed = Fault::Malformed("a number, as in each of CS:APP's four header lines");
            self.header.push(decimal(line).ok_or(malformed)?);
            return Ok(());
        }
        // A last line may have lost its size to a cut.
        let is_whole = !session.line_is_unterminated;
        let heap = session.heap()?;
        let (call, result) = (self.parse(line, is_whole, |address| heap.is_live(address)))
            .ok_or(Fault::Malformed("`a ID SIZE`, `r ID SIZE` or `f ID`"))?;
        self.calls += 1;
        heap.add(0, StackId::NONE, call, result)
    }

    fn finish(&mut self, session: &mut Session) {
        session.count(
            self.sizes_left_out,
            "calls without a size, given the one before as in the lab's driver",
        );
        let Some(&stated) = self.header.get(CALL_COUNT) else { return };
        let mismatch = format!("the header states {stated} calls, but there are {}", self.calls);
        // Some published files are off by one.
        if stated > self.calls + 1 {
            session.truncate(mismatch);
        } else if stated != self.calls {
            session.remark(mismatch);
        }
    }
}

impl Csapp {
    /// An id's address is one more than it, which makes the id -1 the null pointer.
    fn parse(
        &mut self,
        line: &str,
        is_whole: bool,
        is_live: impl Fn(u64) -> bool,
    ) -> Option<(Call, u64)> {
        let (operation, rest) = first_word(line);
        if operation == "f" {
            let address = if rest == "-1" { NULL } else { decimal(rest)?.checked_add(1)? };
            return Some((Call::Free { address }, NULL));
        }
        let (id, stated) = first_word(rest);
        let address = decimal(id)?.checked_add(1)?;
        // The lab's driver reads each size into one variable, which keeps its value if there is none.
        let size = if stated.is_empty() && is_whole { self.last_size } else { decimal(stated) }?;
        let found = match operation {
            "r" if is_live(address) => {
                (Call::Reallocate { address, size }, if size == 0 { NULL } else { address })
            }
            "a" | "r" => (Call::malloc(size), address),
            _ => return None,
        };
        self.last_size = Some(size);
        self.sizes_left_out += u64::from(stated.is_empty());
        Some(found)
    }
}
