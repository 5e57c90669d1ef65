//! The reading side of a process's ring. `c/protocol.h` defines the layout.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{
    AtomicU8, AtomicU16, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::time::{Duration, Instant};

use memmap2::MmapRaw;

/// Room is handed back in steps of this many records, so that writers wait briefly.
const DRAIN_STEP: u64 = 4096;
/// A writer that leaves its record unfinished for this long, while the rest of its process waits
/// for room, is not coming back: a signal handler has called `exit` or `longjmp`.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);
const LONGEST_TEXT: usize = 8192;

#[repr(C, align(64))]
struct CacheLine<T>(T);

#[repr(C)]
struct Control {
    closed: AtomicU32,
    flags: AtomicU32,
    process_id: AtomicU32,
    parent_id: AtomicU32,
    allocator: [AtomicU8; 48],
}

#[repr(C)]
struct Header {
    reserved: CacheLine<AtomicU64>,
    drained: CacheLine<AtomicU64>,
    control: CacheLine<Control>,
    command: [AtomicU8; 3904],
    executable: [AtomicU8; 4096],
}

#[repr(C)]
struct Slot {
    fields: [AtomicU64; 3],
    thread: AtomicU32,
    kind: AtomicU8,
    align_log2: AtomicU8,
    lap: AtomicU16,
}

const _: () = assert!(size_of::<Slot>() == 32 && size_of::<Header>() == 8192);

#[derive(Clone, Copy)]
pub(crate) enum Flag {
    Forked = 1,
    Threaded = 2,
    Reported = 4,
    NoStacks = 8,
    GaveUp = 16,
}

/// One step of a call, as the traced process saw it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub kind: Kind,
    pub thread: u32,
    pub address: u64,
    pub size: u64,
    pub stack: u64,
    pub align_log2: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum Kind {
    Malloc = 1,
    Calloc,
    Free,
    ReallocBegin,
    /// The address is 0 if the call freed the block.
    ReallocEnd,
    ReallocFailed,
    Map,
    Reserve,
    Unmap,
    RemapBegin,
    RemapEnd,
    RemapFailed,
    /// Address, size and stack are each an access, or 0.
    Accesses,
    Skipped,
    Text,
    Stack,
    Module,
    Launch,
    ThreadEnd,
}

impl Kind {
    #[inline]
    fn has_text(self) -> bool {
        matches!(self, Self::Text | Self::Stack | Self::Module | Self::Launch)
    }
}

impl Slot {
    #[inline]
    fn read(&self) -> Option<Record> {
        let [address, size, stack] = self.fields.each_ref().map(|field| field.load(Relaxed));
        Some(Record {
            kind: Kind::from_repr(self.kind.load(Relaxed))?,
            thread: self.thread.load(Relaxed),
            address,
            size,
            stack,
            align_log2: self.align_log2.load(Relaxed),
        })
    }
}

pub(crate) struct Ring {
    file: File,
    mapping: MmapRaw,
    position: u64,
    /// For the record that follows it.
    text: Vec<u8>,
    stalled_since: Option<Instant>,
    /// Unfinished records before this position will stay so.
    abandoned_before: u64,
}

impl Ring {
    /// Maps the ring and removes its name, so that it is found only once.
    pub fn take(path: &Path) -> io::Result<Self> {
        // Its process may have had fewer rights than this one, so it must be a file of its own.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).write(true).custom_flags(flags).open(path);
        fs::remove_file(path)?;
        let file = file?;
        let mapping = MmapRaw::map_raw(&file)?;
        let slots = mapping.len().saturating_sub(size_of::<Header>()) / size_of::<Slot>();
        if !slots.is_power_of_two() || file.metadata()?.nlink() > 0 {
            return Err(io::Error::other("it is not a ring"));
        }
        Ok(Self {
            file,
            mapping,
            position: 0,
            text: Vec::new(),
            stalled_since: None,
            abandoned_before: 0,
        })
    }

    fn parts(mapping: &MmapRaw) -> (&Header, &[Slot]) {
        let slots = (mapping.len() - size_of::<Header>()) / size_of::<Slot>();
        let header: *const Header = mapping.as_ptr().cast();
        // SAFETY: the mapping is page-aligned, and `take` saw that it holds a header and the slots.
        // Every field is atomic, so any contents and concurrent writes are valid.
        unsafe { (&*header, std::slice::from_raw_parts(header.add(1).cast(), slots)) }
    }

    fn header(&self) -> &Header {
        Self::parts(&self.mapping).0
    }

    pub fn command(&self) -> Vec<String> {
        let bytes = without_padding(&self.header().command);
        String::from_utf8_lossy(&bytes).split('\0').map(str::to_owned).collect()
    }

    pub fn executable(&self) -> PathBuf {
        OsString::from_vec(without_padding(&self.header().executable)).into()
    }

    /// The name of the library that has its `malloc`, once that is known.
    pub fn allocator(&self) -> Option<String> {
        let name = without_padding(&self.header().control.0.allocator);
        (!name.is_empty()).then(|| String::from_utf8_lossy(&name).into_owned())
    }

    pub fn process_id(&self) -> u32 {
        self.header().control.0.process_id.load(Relaxed)
    }

    pub fn parent_id(&self) -> u32 {
        self.header().control.0.parent_id.load(Relaxed)
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.header().control.0.flags.load(Relaxed) & flag as u32 != 0
    }

    /// Whether the process has exited or replaced itself.
    pub fn writer_has_gone(&self) -> bool {
        self.file.try_lock().is_ok()
    }

    /// Records that have been begun, and not yet visited.
    pub fn waiting(&self) -> u64 {
        self.header().reserved.0.load(Relaxed).saturating_sub(self.position)
    }

    /// Visits up to a ringful of records, each with its text, and returns how many. With `last`,
    /// unfinished records are passed over instead of awaited.
    pub fn drain<E>(
        &mut self,
        last: bool,
        mut visit: impl FnMut(Record, &[u8]) -> Result<(), E>,
    ) -> Result<u64, E> {
        let (header, slots) = Self::parts(&self.mapping);
        let (start, capacity) = (self.position, slots.len() as u64);
        let waiting = self.waiting();
        let end = start + waiting.min(capacity);
        let mut position = start;
        while position < end {
            let slot = &slots[(position & (capacity - 1)) as usize];
            let lap = ((position >> capacity.trailing_zeros()) + 1) as u16;
            match (slot.lap.load(Acquire) == lap).then(|| slot.read()).flatten() {
                Some(record) if !record.kind.has_text() => visit(record, &[])?,
                Some(record) => Self::take_text(&mut self.text, record, &mut visit)?,
                None if last || position < self.abandoned_before => self.text.clear(),
                None => break,
            }
            position += 1;
            if position.is_multiple_of(DRAIN_STEP) {
                header.drained.0.store(position, Release);
            }
        }
        header.drained.0.store(position, Release);
        self.position = position;
        self.note_stall(position == start && waiting > capacity, end);
        Ok(position - start)
    }

    #[cold]
    fn take_text<E>(
        text: &mut Vec<u8>,
        record: Record,
        visit: &mut impl FnMut(Record, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if record.kind == Kind::Text {
            if text.len() < LONGEST_TEXT {
                text.extend(
                    [record.address, record.size, record.stack]
                        .map(u64::to_ne_bytes)
                        .as_flattened(),
                );
            }
            return Ok(());
        }
        let outcome = text.get(..record.size as usize).map_or(Ok(()), |whole| visit(record, whole));
        text.clear();
        outcome
    }

    fn note_stall(&mut self, stalled: bool, end: u64) {
        self.stalled_since = stalled.then(|| self.stalled_since.unwrap_or_else(Instant::now));
        // A lone thread that waits for room has left its earlier record behind for certain.
        let patience = if self.has(Flag::Threaded) { ABANDONED_AFTER } else { Duration::ZERO };
        if self.stalled_since.is_some_and(|since| since.elapsed() >= patience) {
            self.abandoned_before = end;
        }
    }
}

fn without_padding(field: &[AtomicU8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = field.iter().map(|byte| byte.load(Relaxed)).collect();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    bytes
}

impl Drop for Ring {
    /// Lets a process that is still running go on unrecorded.
    fn drop(&mut self) {
        self.header().control.0.closed.store(1, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDS: u64 = 512;

    /// A ring in which the record at position 1 is reserved but never finished.
    fn ring_with_a_hole(reserved: u64) -> Ring {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring");
        File::create(&path).unwrap().set_len(8192 + 32 * RECORDS).unwrap();
        let ring = Ring::take(&path).unwrap();
        let (header, slots) = Ring::parts(&ring.mapping);
        header.reserved.0.store(reserved, Relaxed);
        header.control.0.flags.store(Flag::Threaded as u32, Relaxed);
        for position in [0, 2] {
            let slot = &slots[position as usize];
            slot.kind.store(1, Relaxed);
            slot.fields[1].store(position, Relaxed);
            slot.lap.store(1, Relaxed);
        }
        ring
    }

    fn drained(ring: &mut Ring, last: bool) -> Vec<u64> {
        let mut sizes = Vec::new();
        let keep = |record: Record, _: &[u8]| -> Result<(), ()> {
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
        assert_eq!([false; 3].map(|last| drained(&mut ring, last)), [&[0][..], &[], &[]]);
        ring.stalled_since = ring.stalled_since.map(|since| since - 2 * ABANDONED_AFTER);
        assert_eq!([false; 2].map(|last| drained(&mut ring, last)), [&[][..], &[2]]);
    }
}
