//! Whether a trace shows its program's heap, or only calls that were made around it.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::{Error, Problem, Trace, Window};

/// A C library, a language's runtime or a kernel makes a few hundred calls for any program.
pub const LEAST_CALLS: u64 = 1000;
/// They ask for no block this large in a process, so a few such blocks are the program's own.
const LARGE_BLOCK_BYTES: u64 = 128 << 10;
const LEAST_LARGE_BYTES: u64 = 512 << 10;
/// With locales, name look-ups and plugins, starting up can take this many calls.
const MOST_STARTING_CALLS: u64 = 5000;

/// Why a trace does not show its program's heap, as far as its recorder could tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Miss {
    /// The guest ended before its kernel started the program.
    NeverStarted,
    /// Nearly all the calls are those of the guest's boot.
    OnlyBoot,
    /// The guest's kernel loads a program that has a malloc of its own.
    OnlyLoader,
    /// A reason that a later heapsmith gave.
    #[serde(other)]
    Other,
}

impl fmt::Display for Miss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::NeverStarted => {
                "the guest stopped while it booted, before its program started; its console may say why"
            }
            Self::OnlyBoot => {
                "the guest's program made hardly any calls after the boot; see on its console whether it failed, or give it more work"
            }
            Self::OnlyLoader => {
                "the guest is an ELF loader, whose program has its own malloc, so only the kernel's calls were seen; \
                 record the program on Linux, and design for it with --target elf-loader"
            }
            Self::Other => "its recorder marked it so",
        })
    }
}

/// What it hides, as a clause.
impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "it is a window on a running process, and lacks the heap that was there before, in {} of resident memory",
            ByteSize(self.earlier_resident_bytes)
        )
    }
}

impl Trace {
    /// Fails for a window. `purpose` is what would need the whole heap, such as "a design".
    pub fn require_whole(&self, purpose: &'static str) -> Result<(), Error> {
        let refusal = |window| Err(Problem::Window { window, purpose }.in_file(self.path()));
        self.origin().window.map_or(Ok(()), refusal)
    }

    /// Why nothing can be learnt from it about its program's heap; `None` if something can.
    pub fn why_it_misses_the_heap(&self) -> Result<Option<String>, Error> {
        let (summary, calls) = (self.summary(), self.summary().calls());
        let is_elsewhere = calls < MOST_STARTING_CALLS
            && summary.mostly_bypasses_malloc()
            && summary.peak_live_bytes < summary.peak_mapped_bytes / 10;
        Ok(if let Some(miss) = summary.missed {
            Some(miss.to_string())
        } else if calls == 0 {
            Some("it has no allocations".into())
        } else if is_elsewhere {
            Some(format!(
                "it has only {calls} calls, and the program mapped over ten times their memory itself; \
                 if it has an allocator of its own, switch that off or report its calls"
            ))
        } else if calls < LEAST_CALLS && !self.has_large_blocks()? {
            Some(format!(
                "it has only {calls} calls, and {LEAST_CALLS} are needed; record a longer run, \
                 and see that the program allocates through malloc"
            ))
        } else {
            None
        })
    }

    /// A guest's kernel takes large blocks too, for stacks and files, so there they prove nothing.
    fn has_large_blocks(&self) -> Result<bool, Error> {
        let mut bytes = 0u64;
        self.events().read(usize::MAX, |event| {
            if let Some((size @ LARGE_BLOCK_BYTES.., _)) = event.size_and_stack() {
                bytes = bytes.saturating_add(size);
            }
        })?;
        Ok(bytes >= LEAST_LARGE_BYTES && !self.origin().is_guest())
    }
}
