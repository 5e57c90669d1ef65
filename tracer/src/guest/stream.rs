//! The bytes that a guest sends: through an I/O port, or through a ring in its RAM.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{beacon, qemu};
use crate::Channel;

/// These follow `guest/heapsmith_guest.c`.
const PORT: u16 = 0x4e9;
const BY_PORT: u16 = 0x80;
const BY_MEMORY: u16 = 0x40;
pub(super) const MOST_FRAMES: u16 = 0x3f;
const RING_HEADER_BYTES: u64 = 16;
const RING_BYTES: u64 = 128 << 10;
const POLL_MILLISECONDS: u8 = 20;
const IDLE: Duration = Duration::from_micros(500);

/// Where a guest's greeting arrives.
pub(super) enum Source {
    /// The rest follows in this RAM, if there is any.
    Port(PipeReader, Option<File>),
    /// In a ring that a beacon marks.
    Ram(File),
}

/// The host's ends of a channel.
pub(super) struct Link {
    pub source: Source,
    /// QEMU opens these by this process's descriptors. Once it and this have closed a port's, that ends.
    pub for_qemu: Vec<OwnedFd>,
}

/// By which another process opens it.
fn path_of(descriptor: RawFd) -> String {
    format!("/proc/{}/fd/{descriptor}", std::process::id())
}

impl Link {
    pub fn add_to(command: &mut Command, channel: Channel, stack_depth: u16) -> Result<Self> {
        let depth = stack_depth.min(MOST_FRAMES);
        if let Some(image) = beacon::image_set_to(command, (BY_MEMORY | depth) as u8)? {
            command.args(["-kernel", &path_of(image.as_raw_fd())]);
            let ram = Self::share_ram(command, "give it only -m")?;
            let source = Source::Ram(ram.try_clone()?);
            return Ok(Self { source, for_qemu: vec![image.into(), ram.into()] });
        }
        let (port, port_for_qemu) = io::pipe()?;
        let share_ram = || Self::share_ram(command, "use --channel port");
        let ram = (channel == Channel::Memory).then(share_ram).transpose()?;
        let settings = if ram.is_some() { BY_MEMORY } else { BY_PORT } | depth;
        command.args([
            "-chardev",
            &format!("file,id=heapsmith,path={}", path_of(port_for_qemu.as_raw_fd())),
        ]);
        command.args([
            "-device",
            &format!("isa-debugcon,chardev=heapsmith,iobase={PORT:#x},readback={settings:#x}"),
        ]);
        let source = Source::Port(port, ram.as_ref().map(File::try_clone).transpose()?);
        Ok(Self {
            source,
            for_qemu: ram.map(OwnedFd::from).into_iter().chain([port_for_qemu.into()]).collect(),
        })
    }

    fn share_ram(command: &mut Command, remedy: &str) -> Result<File> {
        ensure!(
            !qemu::has_memory_backend(command),
            "the memory channel needs to back the guest's RAM itself, and the command already does; {remedy}"
        );
        let (ram, bytes) = (
            File::from(memfd_create("heapsmith-guest", MFdFlags::MFD_CLOEXEC)?),
            qemu::ram_bytes(command)?,
        );
        ram.set_len(bytes)?;
        let path = path_of(ram.as_raw_fd());
        command.args([
            "-object",
            &format!("memory-backend-file,id=heapsmith-ram,size={bytes},mem-path={path},share=on"),
        ]);
        command.args(["-machine", "memory-backend=heapsmith-ram"]);
        Ok(ram)
    }
}

/// The port's pipe, which ends with QEMU even if a daemon that it left keeps the other end.
pub(super) struct Port<'a> {
    pub pipe: PipeReader,
    pub qemu_has_ended: &'a AtomicBool,
}

impl Read for Port<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let has_ended = self.qemu_has_ended.load(Ordering::Acquire);
            match poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)], POLL_MILLISECONDS)
            {
                Ok(0) if has_ended => return Ok(0),
                Ok(0) | Err(Errno::EINTR) => {}
                _ => return self.pipe.read(buffer),
            }
        }
    }
}

pub(super) struct Ring<'a> {
    ram: MmapRaw,
    start: usize,
    bytes: u64,
    read: u64,
    qemu_has_ended: &'a AtomicBool,
}

impl<'a> Ring<'a> {
    /// `start` is its physical address, which below 3 GiB is also its offset in `ram`.
    pub fn new(ram: &File, start: u64, bytes: u64, qemu_has_ended: &'a AtomicBool) -> Result<Self> {
        let ram = MmapRaw::map_raw(ram).context("cannot map the guest's RAM")?;
        let end = start.checked_add(RING_HEADER_BYTES).and_then(|data| data.checked_add(bytes));
        ensure!(
            bytes > 0 && start.is_multiple_of(8) && end.is_some_and(|end| end <= ram.len() as u64),
            "the guest's ring at {start:#x} is not in its RAM; define HEAPSMITH_PHYSICAL_ADDRESS, or use --channel port"
        );
        Ok(Self { ram, start: start as usize, bytes, read: 0, qemu_has_ended })
    }

    /// Waits for the guest to mark it.
    pub fn at_beacon(ram: &File, qemu_has_ended: &'a AtomicBool) -> Result<Self> {
        loop {
            let has_ended = qemu_has_ended.load(Ordering::Acquire);
            match beacon::ring_in(ram)? {
                Some(start) => return Self::new(ram, start, RING_BYTES, qemu_has_ended),
                None if has_ended => {
                    return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
                }
                None => std::thread::sleep(Duration::from_millis(POLL_MILLISECONDS.into())),
            }
        }
    }

    /// The counts of bytes written and read, and the bytes.
    fn parts(&self) -> (&[AtomicU64; 2], &[AtomicU8]) {
        // SAFETY: `new` checked the bounds and the alignment, the mapping lives as long as `self`, and
        // atomics may be changed by another process at any time.
        unsafe {
            let header = self.ram.as_ptr().add(self.start);
            (
                &*header.cast(),
                std::slice::from_raw_parts(
                    header.add(RING_HEADER_BYTES as usize).cast(),
                    self.bytes as usize,
                ),
            )
        }
    }
}

impl Read for Ring<'_> {
    /// Ends only when QEMU has, and all that the guest wrote has been read.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ([written, read], bytes) = self.parts();
        let waiting = loop {
            let has_ended = self.qemu_has_ended.load(Ordering::Acquire);
            match written.load(Ordering::Acquire).wrapping_sub(self.read) {
                0 if !has_ended => std::thread::sleep(IDLE),
                waiting => break waiting,
            }
        };
        if waiting > self.bytes {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "its ring was overwritten"));
        }
        let count = waiting.min(buffer.len() as u64);
        for (byte, position) in buffer.iter_mut().zip(self.read..self.read + count) {
            *byte = bytes[(position % self.bytes) as usize].load(Ordering::Relaxed);
        }
        read.store(self.read + count, Ordering::Release);
        self.read += count;
        Ok(count as usize)
    }
}
