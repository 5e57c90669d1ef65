//! Tables that are indexed by an id and grow on demand.

/// Makes the table long enough.
#[inline(always)]
pub(crate) fn slot_of<T: Clone + Default>(table: &mut Vec<T>, id: u32) -> &mut T {
    if id as usize >= table.len() {
        table.resize(id as usize + 1, T::default());
    }
    &mut table[id as usize]
}
