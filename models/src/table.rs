//! Tables that are indexed by an id and grow on demand.

/// The entry for `id`, in a table that is made long enough.
#[inline(always)]
pub fn slot_of<T: Clone + Default>(table: &mut Vec<T>, id: u32) -> &mut T {
    if id as usize >= table.len() {
        make_room(table, id as usize + 1);
        table.resize(id as usize + 1, T::default());
    }
    &mut table[id as usize]
}

/// Adds an entry at the end, and returns its id.
#[inline(always)]
pub(crate) fn append<T>(table: &mut Vec<T>, entry: T) -> u32 {
    make_room(table, table.len() + 1);
    table.push(entry);
    table.len() as u32 - 1
}

/// What to add to a full table. Doubling would leave gigabytes unused, which `ulimit -v` and `-d` count.
pub(crate) fn growth(entries: usize) -> usize {
    entries / 8 + 64
}

#[inline(always)]
fn make_room<T>(table: &mut Vec<T>, entries: usize) {
    if entries > table.capacity() {
        table.reserve_exact(entries + growth(entries) - table.len());
    }
}
