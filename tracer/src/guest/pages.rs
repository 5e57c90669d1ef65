//! Follows runs of pages, which a guest may free in any parts, as objects that have one size each.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::ring::{Kind, Record};

pub(super) const PAGE_BYTES: u64 = 4096;

/// What is left of each allocation, by its first address.
#[derive(Default)]
pub(super) struct Runs(BTreeMap<u64, Run>);

#[derive(Clone, Copy)]
struct Run {
    end: u64,
    stack: u64,
}

fn record(kind: Kind, pages: &Range<u64>, stack: u64) -> Record {
    let (address, size) = (pages.start, pages.end - pages.start);
    Record { kind, thread: 0, address, size, stack, align_log2: PAGE_BYTES.ilog2() as u8 }
}

impl Runs {
    pub fn allocate(&mut self, pages: Range<u64>, stack: u64) -> Record {
        self.keep(Kind::Malloc, pages, stack)
    }

    /// A run that loses its start or its end shrinks. One that loses its middle shrinks to its
    /// start, and its end becomes a new object.
    pub fn free(&mut self, pages: Range<u64>) -> Vec<Record> {
        let (mut records, mut known_bytes) = (Vec::new(), 0);
        while let Some((&start, &Run { end, stack })) =
            self.0.range(..pages.end).next_back().filter(|(_, run)| run.end > pages.start)
            && !pages.is_empty()
        {
            self.0.remove(&start);
            known_bytes += end.min(pages.end) - start.max(pages.start);
            let mut left =
                [start..pages.start, pages.end..end].into_iter().filter(|part| !part.is_empty());
            match left.next() {
                None => records.push(record(Kind::Free, &(start..end), 0)),
                Some(part) => records.extend([
                    record(Kind::ReallocBegin, &(start..end), 0),
                    self.keep(Kind::ReallocEnd, part, stack),
                ]),
            }
            records.extend(left.map(|part| self.allocate(part, stack)));
        }
        // No object is at address 0, so this is counted as a call on an unknown block.
        if known_bytes < pages.end - pages.start {
            records.push(record(Kind::Free, &(0..0), 0));
        }
        records
    }

    fn keep(&mut self, kind: Kind, pages: Range<u64>, stack: u64) -> Record {
        self.0.insert(pages.start, Run { end: pages.end, stack });
        record(kind, &pages, stack)
    }
}

#[cfg(test)]
mod tests {
    use heapsmith_trace::{Origin, TraceWriter};
    use tempfile::tempdir;

    use super::*;
    use crate::numbering::Numbering;

    #[test]
    fn the_live_bytes_are_those_of_the_pages_that_are_left() {
        let pages = |numbers: Range<u64>| numbers.start * PAGE_BYTES..numbers.end * PAGE_BYTES;
        // The end, the start, the middle, across two runs, some that are free already, and the rest.
        let frees =
            [(28..30, 18), (10..11, 17), (13..15, 15), (18..22, 11), (12..14, 10), (11..12, 9)];
        for steps in 1..=frees.len() {
            let (folder, mut runs) = (tempdir().unwrap(), Runs::default());
            let path = folder.path().join("t.hst");
            let writer = TraceWriter::create(&path, &Origin::default()).unwrap();
            let mut numbering = Numbering::new(writer, false);
            let mut records =
                vec![runs.allocate(pages(10..20), 0), runs.allocate(pages(20..30), 0)];
            records.extend(frees[..steps].iter().flat_map(|free| runs.free(pages(free.0.clone()))));
            records.into_iter().for_each(|record| numbering.add(record, &[]).unwrap());
            numbering.settle().unwrap();
            let summary = numbering.writer.finish().unwrap();

            let trace = heapsmith_trace::Trace::open(&path).unwrap();
            let mut events = trace.events();
            events.read(usize::MAX, |_| ()).unwrap();
            assert_eq!(events.live_bytes(), frees[steps - 1].1 * PAGE_BYTES, "{steps}");
            assert_eq!(summary.peak_live_bytes, 20 * PAGE_BYTES);
            assert_eq!(summary.unknown_blocks, u64::from(steps >= 5));
        }
    }
}
