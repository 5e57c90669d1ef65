use std::alloc::{GlobalAlloc, Layout};
use std::slice;

use crate::HEAP;

/// Sizes for a class, the coalescing heap and a mapping, both multiples of 16 and not.
const SIZES: [usize; 10] = [1, 8, 16, 24, 40, 48, 1000, 5000, 70_000, 1_100_008];
const ALIGNMENTS: [usize; 7] = [1, 8, 16, 32, 64, 4096, 1 << 21];

/// Bytes with any alignment, which are checked and then filled whenever they change place.
struct Block {
    start: *mut u8,
    layout: Layout,
}

impl Block {
    const FILLING: u8 = 0xa5;

    fn new(layout: Layout) -> Self {
        // SAFETY: No size here is 0.
        Self { start: unsafe { HEAP.alloc(layout) }, layout }.checked(0, 0)
    }

    fn zeroed(layout: Layout) -> Self {
        // SAFETY: No size here is 0.
        Self { start: unsafe { HEAP.alloc_zeroed(layout) }, layout }.checked(layout.size(), 0)
    }

    fn resized(mut self, size: usize) -> Self {
        let kept = size.min(self.layout.size());
        // SAFETY: The block is live with this layout, and the size is neither 0 nor near overflow.
        self.start = unsafe { HEAP.realloc(self.start, self.layout, size) };
        self.layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        self.checked(kept, Self::FILLING)
    }

    fn checked(self, known_bytes: usize, expected: u8) -> Self {
        let aligned = self.start.addr().is_multiple_of(self.layout.align());
        assert!(!self.start.is_null() && aligned, "{:?} at {:?}", self.layout, self.start);
        // SAFETY: The block is live, and this many bytes were zeroed or filled.
        let known = unsafe { slice::from_raw_parts(self.start, known_bytes) };
        assert!(known == vec![expected; known_bytes], "{:?}", self.layout);
        // SAFETY: The block is live, holds its size, and is no longer borrowed.
        unsafe { self.start.write_bytes(Self::FILLING, self.layout.size()) };
        self
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.start.is_null() {
            // SAFETY: The block is live with this layout, and has no other owner.
            unsafe { HEAP.dealloc(self.start, self.layout) }
        }
    }
}

#[test]
fn every_call_honours_its_layout() {
    for alignment in ALIGNMENTS {
        for size in SIZES {
            let layout = Layout::from_size_align(size, alignment).unwrap();
            // Several are live at once, since one could be aligned by chance. They leave dirty
            // memory for the zeroed ones.
            drop(SIZES.map(|_| Block::new(layout)));
            drop(SIZES.map(|new_size| Block::zeroed(layout).resized(new_size)));
        }
    }
}

#[test]
fn a_failed_growth_keeps_the_old_block() {
    for alignment in ALIGNMENTS {
        let block = Block::new(Layout::from_size_align(100, alignment).unwrap());
        // SAFETY: The block is live with this layout, and the rounded size fits an isize.
        assert!(unsafe { HEAP.realloc(block.start, block.layout, 1 << 62) }.is_null());
        block.checked(100, Block::FILLING);
    }
}
