//! A table with an entry for each page of a vast heap, which costs memory only where it is used.

const LEAF: usize = 1 << 10;

pub(crate) struct Sparse<T> {
    leaves: Vec<Option<Box<[T; LEAF]>>>,
}

impl<T: Copy + Default> Sparse<T> {
    pub fn new(entries: u64) -> Self {
        Self { leaves: vec![None; (entries as usize).div_ceil(LEAF)] }
    }

    /// The default, if it was never set or is out of range.
    #[inline(always)]
    pub fn get(&self, index: u64) -> T {
        match self.leaves.get(index as usize / LEAF) {
            Some(Some(leaf)) => leaf[index as usize % LEAF],
            _ => T::default(),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u64) -> &mut T {
        &mut self.leaves[index as usize / LEAF].get_or_insert_with(new_leaf)[index as usize % LEAF]
    }
}

#[cold]
#[inline(never)]
fn new_leaf<T: Copy + Default>() -> Box<[T; LEAF]> {
    Box::new([T::default(); LEAF])
}
