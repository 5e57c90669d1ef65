//! How heapsmith meets a guest that has no I/O port. It writes its settings into a copy of the image,
//! and the guest then marks its ring in RAM.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::process::Command;

use anyhow::{Result, ensure};
use memchr::memmem;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::{Whence, lseek};

use super::qemu;

/// As in `guest/heapsmith_guest.c`. The settings follow it, and the beacon is its complement.
const NOTICE: [u8; 32] = *b"heapsmith's recorder is set to: ";
/// The beacon is aligned, so it never lies across the end of one.
const SEARCHED_AT_ONCE: usize = 64 << 10;

/// A copy of the command's kernel with these settings, if its recorder takes them so.
pub(super) fn image_set_to(command: &Command, settings: u8) -> Result<Option<File>> {
    // QEMU will say what is wrong with a file that cannot be read.
    let mut image = qemu::kernel(command).and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let place = memmem::find(&image, &NOTICE).and_then(|start| image.get_mut(start + NOTICE.len()));
    let Some(place) = place else {
        ensure!(
            !command.get_program().as_encoded_bytes().ends_with(b"qemu-system-aarch64"),
            "an AArch64 guest needs -kernel FILE, which is not compressed and has the tracing library (see `heapsmith recorder --target`)"
        );
        return Ok(None);
    };
    *place = settings;
    let mut copy = File::from(memfd_create("heapsmith-image", MFdFlags::MFD_CLOEXEC)?);
    copy.write_all(&image)?;
    Ok(Some(copy))
}

/// Where the ring starts, if the guest has marked it yet. RAM that it has not touched is skipped.
pub(super) fn ring_in(ram: &File) -> io::Result<Option<u64>> {
    let (beacon, mut part, mut next) = (NOTICE.map(|byte| !byte), vec![0; SEARCHED_AT_ONCE], 0);
    while let Ok(start) = lseek(ram, next, Whence::SeekData) {
        let count = ram.read_at(&mut part, start as u64)?;
        if let Some(offset) = memmem::find(&part[..count], &beacon) {
            return Ok(Some(start as u64 + (offset + beacon.len()) as u64));
        }
        next = start + SEARCHED_AT_ONCE as i64;
    }
    Ok(None)
}
