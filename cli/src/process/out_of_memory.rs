//! Ends with an error, where Rust would abort, if memory runs out between two looks at the limits.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

const MESSAGE: &str = "heapsmith: error: there is not enough memory for the trace; \
                       raise `ulimit -v` and `ulimit -d`, or record a smaller run\n";

static ENDS_THE_PROCESS: AtomicBool = AtomicBool::new(false);

/// For commands that replay. The others handle a failed allocation themselves, and say more.
pub fn end_with_an_error() {
    ENDS_THE_PROCESS.store(true, Ordering::Relaxed);
}

struct Checked;

#[global_allocator]
static ALLOCATOR: Checked = Checked;

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() && ENDS_THE_PROCESS.load(Ordering::Relaxed) {
        // SAFETY: the pointer and length are those of a static string, and neither call allocates.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
    block
}

// SAFETY: each method passes its arguments to `System`, and returns what that returned.
unsafe impl GlobalAlloc for Checked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block is from `System`.
        checked(unsafe { System.realloc(block, layout, bytes) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block is from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
