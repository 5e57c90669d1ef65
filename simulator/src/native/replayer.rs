//! One running replayer process.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use heapsmith_models::{Cause, Stop};
use heapsmith_runner::{memory_file, path_of};
use memmap2::MmapMut;

use super::EncodedCall;
use super::encoding::Kind;
use super::protocol::{
    CALLS_OFFSET, Header, Mode, OUTCOMES_OFFSET, Outcome, POSIX_MEMALIGN, SHARED_BYTES,
};

/// A batch takes milliseconds, or seconds if it touches gigabytes.
const HUNG_AFTER: Duration = Duration::from_secs(120);

pub(crate) struct Replayer {
    child: Child,
    socket: UnixStream,
    shared: MmapMut,
    standard_error: File,
}

impl Replayer {
    /// Starts `program` and waits until it has identified its allocator.
    pub fn start(mut program: Command, preload: Option<&Path>) -> io::Result<Self> {
        let file = memory_file("heapsmith-calls")?;
        file.set_len(SHARED_BYTES as u64)?;
        // SAFETY: the file is private to this process and its child, which writes to it only
        // while `exchange` holds the mapping's one mutable borrow, or before `start` returns.
        let shared = unsafe { MmapMut::map_mut(&file)? };
        let (socket, child_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(HUNG_AFTER))?;
        let standard_error = memory_file("heapsmith-errors")?;
        let child = program
            .arg(path_of(&file))
            .env_remove("LD_PRELOAD")
            .envs(preload.map(|library| ("LD_PRELOAD", library)))
            .stdin(OwnedFd::from(child_end))
            .stdout(Stdio::null())
            .stderr(standard_error.try_clone()?)
            .spawn()?;
        // It holds the child's end of the socket, which would hide a death at start-up.
        drop(program);
        let mut replayer = Self { child, socket, shared, standard_error };
        replayer.await_reply().map_err(io::Error::other)?;
        Ok(replayer)
    }

    fn header_mut(&mut self) -> &mut Header {
        bytemuck::from_bytes_mut(&mut self.shared[..CALLS_OFFSET])
    }

    /// Replayers that place at the same time should not all keep to the same CPU.
    pub fn take_next_cpu(&mut self) {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        self.header_mut().cpu =
            NEXT.fetch_add(1, Ordering::Relaxed) + u64::from(std::process::id());
    }

    /// It takes effect with the next batch that is placed or marked.
    pub fn set_clock(&mut self, nanoseconds: u64) {
        self.header_mut().trace_ns = nanoseconds;
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    pub fn header(&self) -> &Header {
        bytemuck::from_bytes(&self.shared[..CALLS_OFFSET])
    }

    /// Spares the child growing its table of objects, and holding it twice meanwhile.
    pub fn expect_objects(&mut self, count: u64) {
        self.header_mut().object_limit = count;
    }

    /// One for each call that the last exchange served; that of a free means nothing.
    pub fn outcomes(&self) -> &[Outcome] {
        &bytemuck::cast_slice(&self.shared[OUTCOMES_OFFSET..])
            [..self.header().calls_served as usize]
    }

    /// Has the child make up to a batch of calls, and sleeps until it has.
    pub fn exchange(&mut self, mode: Mode, calls: &[EncodedCall]) -> Result<(), Stop> {
        let (header, rest) = self.shared.split_at_mut(CALLS_OFFSET);
        let header: &mut Header = bytemuck::from_bytes_mut(header);
        let lacks_alignment =
            header.library_loaded != 0 && header.replaced_functions & POSIX_MEMALIGN == 0;
        let is_impossible = |call: &EncodedCall| lacks_alignment && call.is(Kind::Aligned);
        let possible = calls.iter().position(is_impossible).unwrap_or(calls.len());
        bytemuck::cast_slice_mut(rest)[..calls.len()].copy_from_slice(calls);
        let objects = calls.iter().map(|call| u64::from(call.object) + 1).max();
        header.object_limit = header.object_limit.max(objects.unwrap_or(0));
        // A timed batch cannot be cut short, since its lanes wait for each other.
        let is_timed = matches!(mode, Mode::TimeBatch | Mode::TimeEach);
        let possible = if is_timed && possible < calls.len() { 0 } else { possible };
        (header.call_count, header.calls_served) = (possible as u64, 0);

        // If the child has died, the read reports it.
        let _ = self.socket.write_all(&[mode as u8]);
        let reply = self.await_reply();
        let index = self.header().calls_served as usize;
        let cause = match reply {
            Err(reason) => Cause::Failed(reason),
            Ok(()) if index < possible => Cause::OutOfMemory("it returned NULL"),
            Ok(()) if index < calls.len() => {
                Cause::Failed("it has no posix_memalign for an aligned request".into())
            }
            Ok(()) => return Ok(()),
        };
        Err(Stop { index, cause })
    }

    fn await_reply(&mut self) -> Result<(), String> {
        let Err(error) = self.socket.read_exact(&mut [0]) else { return Ok(()) };
        let _ = self.child.kill();
        let status = self.child.wait().map_err(|error| error.to_string())?;
        if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            return Err(format!("it hung for {HUNG_AFTER:?}"));
        }
        let last_words = self.last_words().map(|line| format!(": {line}")).unwrap_or_default();
        Err(format!("it ended the process ({status}){last_words}"))
    }

    /// The last line that the child, or its loader, wrote to standard error.
    pub fn last_words(&self) -> Option<String> {
        let bytes = std::fs::read(path_of(&self.standard_error)).ok()?;
        String::from_utf8_lossy(&bytes).trim_end().lines().next_back().map(str::to_owned)
    }
}

impl Drop for Replayer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
