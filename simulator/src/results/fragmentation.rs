//! Fragmentation from block addresses alone, so that it means the same for every allocator.

use crate::machine::PAGE_BYTES;
use crate::{Fragmentation, HeapMap};

/// A smaller gap is a header or padding that no request could use.
const SMALLEST_FREE_BLOCK: u64 = 16;
const MAP_PARTS: usize = 240;

/// Free blocks are the gaps between live ones, as far as they lie in pages that are held. Each of
/// the `blocks` is a start and a length.
pub(crate) fn measure(
    mut blocks: Vec<(u64, u64)>,
    live_bytes: u64,
    mut holds_page: impl FnMut(u64) -> bool,
) -> Option<(Fragmentation, HeapMap)> {
    blocks.sort_unstable_by_key(|&(start, _)| start);
    let granted: u64 = blocks.iter().map(|&(_, bytes)| bytes).sum();
    let (mut free_bytes, mut largest) = (0, 0);
    for index in 0..blocks.len() {
        let (block_start, block_bytes) = blocks[index];
        let next_start = blocks.get(index + 1).map(|&(start, _)| start);
        let start = block_start + block_bytes;
        let end = next_start.unwrap_or(u64::MAX).max(start);
        let mut low = start.next_multiple_of(PAGE_BYTES).min(end);
        while low < end && holds_page(low) {
            low = end.min(low + PAGE_BYTES);
        }
        let mut high = if next_start.is_some() { low.max(end - end % PAGE_BYTES) } else { end };
        while next_start.is_some() && high > low && holds_page(high - PAGE_BYTES) {
            high -= PAGE_BYTES;
        }
        let pieces = if low == high { [end - start, 0] } else { [low - start, end - high] };
        let free_before = free_bytes;
        for bytes in pieces.into_iter().filter(|&bytes| bytes >= SMALLEST_FREE_BLOCK) {
            free_bytes += bytes;
            largest = largest.max(bytes);
        }
        // The table is reused for the stretches, since it can take gigabytes.
        blocks[index] = (block_bytes, free_bytes - free_before);
    }
    let fragmentation = Fragmentation {
        internal_fragmentation: 1.0 - live_bytes as f64 / granted as f64,
        external_fragmentation: if free_bytes == 0 {
            0.0
        } else {
            1.0 - largest as f64 / free_bytes as f64
        },
        free_bytes,
    };
    (granted > 0).then(|| (fragmentation, map(&blocks, granted + free_bytes)))
}

/// Each stretch is some used bytes and then some free ones.
fn map(stretches: &[(u64, u64)], bytes: u64) -> HeapMap {
    let (mut shares, mut start) = ([0.0; MAP_PARTS], 0.0);
    let in_parts = |amount: u64| amount as f64 * MAP_PARTS as f64 / bytes as f64;
    for &(used, free) in stretches {
        let end = start + in_parts(used);
        for (part, share) in
            shares.iter_mut().enumerate().take(end as usize + 1).skip(start as usize)
        {
            *share += end.min(part as f64 + 1.0) - start.max(part as f64);
        }
        start = end + in_parts(free);
    }
    HeapMap { bytes, used_shares: shares.map(|share| share as f32).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(extents: &[(u64, u64)]) -> Vec<(u64, u64)> {
        extents.iter().map(|&(start, end)| (start, end - start)).collect()
    }

    #[test]
    fn gaps_in_one_page_are_free_blocks_and_headers_are_not() {
        let heap = blocks(&[(1000, 4096), (0, 96), (104, 200), (300, 700)]);
        let (found, _) = measure(heap, 1844, |_| false).unwrap();
        assert_eq!(
            (found.internal_fragmentation, found.external_fragmentation, found.free_bytes),
            (0.5, 0.25, 400)
        );
    }

    #[test]
    fn a_page_that_is_not_held_splits_a_gap() {
        let heap = blocks(&[(0, 4096), (5 * 4096, 6 * 4096)]);
        let (found, map) =
            measure(heap, 8192, |page| [1, 2, 4, 6].contains(&(page / 4096))).unwrap();
        assert_eq!((found.external_fragmentation, found.free_bytes), (0.5, 4 * 4096));
        let pages: Vec<f32> = map.used_shares.chunks(MAP_PARTS / 6).map(|page| page[1]).collect();
        assert_eq!((map.bytes, &pages[..]), (6 * 4096, &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0][..]));
    }
}
