//! The generated allocator as a `GlobalAlloc`.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::ptr;

unsafe extern "C" {
    safe fn heapsmith_malloc(size: usize) -> *mut c_void;
    safe fn heapsmith_calloc(count: usize, size: usize) -> *mut c_void;
    safe fn heapsmith_aligned_alloc(alignment: usize, size: usize) -> *mut c_void;
    fn heapsmith_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn heapsmith_free(block: *mut c_void);
}

pub struct Heapsmith;

/// Whether `malloc`, `calloc` and `realloc` align a block of `size` well enough. A design with
/// 8-byte alignment gives 16 only to multiples of 16.
fn plain_call_suffices(size: usize, alignment: usize) -> bool {
    alignment <= 8 || (alignment == 16 && size.is_multiple_of(16))
}

// SAFETY: The C functions are thread-safe and never unwind. They return null, or a block that
// overlaps no other and holds the size; each method picks one that gives the layout's alignment.
unsafe impl GlobalAlloc for Heapsmith {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if plain_call_suffices(layout.size(), layout.align()) {
            heapsmith_malloc(layout.size()).cast()
        } else {
            heapsmith_aligned_alloc(layout.align(), layout.size()).cast()
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if plain_call_suffices(layout.size(), layout.align()) {
            return heapsmith_calloc(1, layout.size()).cast();
        }
        let block = heapsmith_aligned_alloc(layout.align(), layout.size()).cast::<u8>();
        if !block.is_null() {
            // SAFETY: The block is new, and holds this many bytes.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        if plain_call_suffices(new_size, layout.align()) {
            // SAFETY: The caller promises a live block of this allocator, and a size other than 0,
            // which would free it.
            return unsafe { heapsmith_realloc(old.cast(), new_size) }.cast();
        }
        let new = heapsmith_aligned_alloc(layout.align(), new_size).cast::<u8>();
        if !new.is_null() {
            // SAFETY: Both blocks are live, so they are apart, and each holds the smaller size.
            // The caller gives up the old one when the result is not null.
            unsafe {
                ptr::copy_nonoverlapping(old, new, layout.size().min(new_size));
                heapsmith_free(old.cast());
            }
        }
        new
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: The caller promises a live block of this allocator, and gives it up.
        unsafe { heapsmith_free(block.cast()) }
    }
}
