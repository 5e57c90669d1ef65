//! Fragmentation from block addresses alone, so that it means the same for every allocator.

use heapsmith_models::Block;

use crate::Fragmentation;
use crate::machine::PAGE_BYTES;

/// A smaller gap is a header or padding that no request could use.
const SMALLEST_FREE_BLOCK: u64 = 16;

/// Free blocks are the gaps between live ones, as far as they lie in pages that are held.
pub(crate) fn measure(
    mut blocks: Vec<Block>,
    live_bytes: u64,
    mut holds_page: impl FnMut(u64) -> bool,
) -> Option<Fragmentation> {
    blocks.sort_unstable_by_key(|block| block.start);
    let granted: u64 = blocks.iter().map(|block| block.bytes).sum();
    let (mut free_bytes, mut largest) = (0, 0);
    let next_starts = blocks.iter().skip(1).map(|next| Some(next.start)).chain([None]);
    for (block, next_start) in blocks.iter().zip(next_starts) {
        let (start, end) = (block.end(), next_start.unwrap_or(u64::MAX).max(block.end()));
        let mut low = start.next_multiple_of(PAGE_BYTES).min(end);
        while low < end && holds_page(low) {
            low = end.min(low + PAGE_BYTES);
        }
        let mut high = if next_start.is_some() { low.max(end - end % PAGE_BYTES) } else { end };
        while next_start.is_some() && high > low && holds_page(high - PAGE_BYTES) {
            high -= PAGE_BYTES;
        }
        let pieces = if low == high { [end - start, 0] } else { [low - start, end - high] };
        for bytes in pieces.into_iter().filter(|&bytes| bytes >= SMALLEST_FREE_BLOCK) {
            free_bytes += bytes;
            largest = largest.max(bytes);
        }
    }
    (granted > 0).then(|| Fragmentation {
        internal_fragmentation: 1.0 - live_bytes as f64 / granted as f64,
        external_fragmentation: if free_bytes == 0 {
            0.0
        } else {
            1.0 - largest as f64 / free_bytes as f64
        },
        free_bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(extents: &[(u64, u64)]) -> Vec<Block> {
        extents.iter().map(|&(start, end)| Block::new(start, start, end - start)).collect()
    }

    #[test]
    fn gaps_in_one_page_are_free_blocks_and_headers_are_not() {
        let heap = blocks(&[(1000, 4096), (0, 96), (104, 200), (300, 700)]);
        let found = measure(heap, 1844, |_| false).unwrap();
        assert_eq!(
            (found.internal_fragmentation, found.external_fragmentation, found.free_bytes),
            (0.5, 0.25, 400)
        );
    }

    #[test]
    fn a_page_that_is_not_held_splits_a_gap() {
        let heap = blocks(&[(0, 4096), (5 * 4096, 6 * 4096)]);
        let found = measure(heap, 8192, |page| [1, 2, 4, 6].contains(&(page / 4096))).unwrap();
        assert_eq!((found.external_fragmentation, found.free_bytes), (0.5, 4 * 4096));
    }
}
