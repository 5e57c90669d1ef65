//! Each group bumps through a chunk of 1 MiB, which is used again only once it is empty.

use heapsmith_models::Block;

use crate::machine::PAGE_BYTES;

/// Far from where Linux maps anything.
const START: u64 = 1 << 44;
const CHUNK_BYTES: u64 = 1 << 20;
const HEADER_BYTES: u64 = 64;
const ALIGNMENT: u64 = 8;

#[derive(Default)]
struct Chunk {
    top: u64,
    live: u64,
    touched_bytes: u64,
}

#[derive(Default)]
pub(super) struct Chunks {
    all: Vec<Chunk>,
    empty: Vec<usize>,
    /// By group.
    current: Vec<Option<usize>>,
    pub touched_bytes: u64,
}

fn index_of(address: u64) -> usize {
    (address.wrapping_sub(START) / CHUNK_BYTES) as usize
}

impl Chunks {
    pub fn allocate(&mut self, group: u8, size: u64, alignment: u64) -> Block {
        let (group, bytes) = (usize::from(group), size.max(1).next_multiple_of(ALIGNMENT));
        self.current.resize(self.current.len().max(group + 1), None);
        let start_in = |chunk: &Chunk| chunk.top.max(HEADER_BYTES).next_multiple_of(alignment);
        let roomy =
            self.current[group].filter(|&index| start_in(&self.all[index]) + bytes <= CHUNK_BYTES);
        let index = roomy.or_else(|| self.empty.pop()).unwrap_or_else(|| {
            self.all.push(Chunk::default());
            self.all.len() - 1
        });
        self.current[group] = Some(index);
        let chunk = &mut self.all[index];
        let start = start_in(chunk);
        (chunk.top, chunk.live) = (start + bytes, chunk.live + 1);
        let growth = chunk.top.next_multiple_of(PAGE_BYTES).saturating_sub(chunk.touched_bytes);
        chunk.touched_bytes += growth;
        self.touched_bytes += growth;
        let address = START + index as u64 * CHUNK_BYTES + start;
        Block::new(address, address, bytes)
    }

    pub fn free(&mut self, block: Block) {
        let index = index_of(block.address);
        let chunk = &mut self.all[index];
        chunk.live -= 1;
        if chunk.live == 0 {
            chunk.top = 0;
            self.empty.extend((!self.current.contains(&Some(index))).then_some(index));
        }
    }

    pub fn holds_page(&self, address: u64) -> bool {
        self.all
            .get(index_of(address))
            .is_some_and(|chunk| address % CHUNK_BYTES < chunk.touched_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_is_used_again_only_when_its_chunk_is_empty() {
        let mut chunks = Chunks::default();
        let blocks: Vec<Block> = (0..256).map(|_| chunks.allocate(0, 4090, 1)).collect();
        assert_eq!(
            [0, 1, 255].map(|index| blocks[index].address - START),
            [64, 4160, CHUNK_BYTES + 64]
        );
        blocks[1..255].iter().for_each(|&block| chunks.free(block));
        assert_eq!(index_of(chunks.allocate(1, 8, 1).address), 2);
        chunks.free(blocks[0]);
        assert_eq!(chunks.allocate(2, 8, 1).address, blocks[0].address);
    }
}
