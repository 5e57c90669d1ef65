//! The reading side of a process's ring. `c/ring.h` defines the layout.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{
    AtomicU8, AtomicU16, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::time::{Duration, Instant};

use memmap2::MmapRaw;

const RECORDS: u64 = 1 << 17;
/// Room is handed back in steps of this many records, so that writers wait briefly.
const DRAIN_STEP: u64 = 4096;
/// A writer that leaves its record unfinished for this long, while the rest of its process waits
/// for room, is not coming back: a signal handler has called `exit` or `longjmp`.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);

#[repr(C, align(64))]
struct CacheLine<T>(T);

#[repr(C)]
struct Control {
    closed: AtomicU32,
    command_bytes: AtomicU32,
}

#[repr(C)]
struct Slot {
    address: AtomicU64,
    size: AtomicU64,
    thread: AtomicU32,
    kind: AtomicU16,
    align_log2: AtomicU16,
    stamp: AtomicU64,
}

#[repr(C)]
struct Shared {
    reserved: CacheLine<AtomicU64>,
    drained: CacheLine<AtomicU64>,
    control: CacheLine<Control>,
    command: [AtomicU8; 3840],
    padding: [AtomicU8; 64],
    slots: [Slot; RECORDS as usize],
}

const _: () = assert!(size_of::<Slot>() == 32 && std::mem::offset_of!(Shared, slots) == 4096);

/// One step of an allocator call, as the traced process saw it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub kind: Kind,
    pub thread: u32,
    pub address: u64,
    pub size: u64,
    pub align_log2: u8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Malloc,
    Calloc,
    Free,
    ReallocBegin,
    /// The address is 0 if the call freed the block.
    ReallocEnd,
    ReallocFailed,
}

impl Slot {
    fn read(&self) -> Option<Record> {
        use Kind::*;
        let kinds = [Malloc, Calloc, Free, ReallocBegin, ReallocEnd, ReallocFailed];
        Some(Record {
            kind: *kinds.get(usize::from(self.kind.load(Relaxed)).checked_sub(1)?)?,
            thread: self.thread.load(Relaxed),
            address: self.address.load(Relaxed),
            size: self.size.load(Relaxed),
            align_log2: self.align_log2.load(Relaxed) as u8,
        })
    }
}

pub(crate) struct Ring {
    file: File,
    mapping: MmapRaw,
    position: u64,
    stalled_since: Option<Instant>,
}

impl Ring {
    /// Maps the ring and removes its name, so that it is found only once.
    pub fn take(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        fs::remove_file(path)?;
        let mapping = MmapRaw::map_raw(&file)?;
        if mapping.len() != size_of::<Shared>() {
            return Err(io::Error::other("a ring has the wrong size"));
        }
        Ok(Self { file, mapping, position: 0, stalled_since: None })
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned, has the size of `Shared` and lives as long as
        // `self`. Every field is atomic, so any contents and concurrent writes are valid.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    pub fn command(&self) -> Vec<String> {
        let shared = self.shared();
        let length = shared.control.0.command_bytes.load(Relaxed) as usize;
        let bytes: Vec<u8> =
            shared.command.iter().take(length).map(|byte| byte.load(Relaxed)).collect();
        String::from_utf8_lossy(&bytes)
            .trim_end_matches('\0')
            .split('\0')
            .map(str::to_owned)
            .collect()
    }

    /// Whether the process has exited or replaced itself.
    pub fn writer_has_gone(&self) -> bool {
        self.file.try_lock().is_ok()
    }

    /// Whether the process stopped recording because it could not see heapsmith.
    pub fn writer_gave_up(&self) -> bool {
        self.shared().control.0.closed.load(Relaxed) != 0
    }

    /// Visits up to a ringful of records and returns how many. With `last`, unfinished records
    /// are passed over instead of awaited.
    pub fn drain<E>(
        &mut self,
        last: bool,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<u64, E> {
        let shared = self.shared();
        let start = self.position;
        let waiting = shared.reserved.0.load(Relaxed).saturating_sub(start);
        let abandoned = self.stalled_since.is_some_and(|since| since.elapsed() > ABANDONED_AFTER);
        let mut position = start;
        while position < start + waiting.min(RECORDS) {
            let slot = &shared.slots[(position % RECORDS) as usize];
            if slot.stamp.load(Acquire) == position + 1 {
                slot.read().map_or(Ok(()), &mut visit)?;
            } else if !(last || abandoned && position == start) {
                break;
            }
            position += 1;
            if position.is_multiple_of(DRAIN_STEP) {
                shared.drained.0.store(position, Release);
            }
        }
        shared.drained.0.store(position, Release);
        let stalled = position == start && waiting > RECORDS;
        self.stalled_since = stalled.then(|| self.stalled_since.unwrap_or_else(Instant::now));
        self.position = position;
        Ok(position - start)
    }
}

impl Drop for Ring {
    /// Lets a process that is still running go on unrecorded.
    fn drop(&mut self) {
        self.shared().control.0.closed.store(1, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ring in which the record at position 1 is reserved but never finished.
    fn ring_with_a_hole(reserved: u64) -> Ring {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring");
        File::create(&path).unwrap().set_len(size_of::<Shared>() as u64).unwrap();
        let ring = Ring::take(&path).unwrap();
        ring.shared().reserved.0.store(reserved, Relaxed);
        for position in [0, 2] {
            let slot = &ring.shared().slots[position as usize];
            slot.kind.store(1, Relaxed);
            slot.size.store(position, Relaxed);
            slot.stamp.store(position + 1, Relaxed);
        }
        ring
    }

    fn drained(ring: &mut Ring, last: bool) -> Vec<u64> {
        let mut sizes = Vec::new();
        let keep = |record: Record| -> Result<(), ()> {
            sizes.push(record.size);
            Ok(())
        };
        ring.drain(last, keep).unwrap();
        sizes
    }

    #[test]
    fn an_unfinished_record_is_awaited_until_the_process_has_gone() {
        let mut ring = ring_with_a_hole(3);
        assert_eq!(
            [false, false, true].map(|last| drained(&mut ring, last)),
            [&[0][..], &[], &[2]]
        );
    }

    #[test]
    fn an_unfinished_record_that_blocks_its_process_is_given_up() {
        let mut ring = ring_with_a_hole(RECORDS + 2);
        assert_eq!([false, false].map(|last| drained(&mut ring, last)), [&[0][..], &[]]);
        ring.stalled_since = ring.stalled_since.map(|since| since - 2 * ABANDONED_AFTER);
        assert_eq!(drained(&mut ring, false), [2]);
    }
}
