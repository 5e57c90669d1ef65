//! Free memory in address order, for first fit.
//!
//! The originals walk a list or a bitmap. This tree finds the same block, and how many lie before
//! it, in logarithmic time, so that a model can report a walk without making it.

use std::cell::Cell;

use crate::model::PAGE;

/// A node with more entries is split. None is merged, so the tree stays as high as it has been.
const MOST_ENTRIES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Extent {
    pub start: u64,
    pub bytes: u64,
    /// The owner's name for it.
    pub tag: u32,
}

impl Extent {
    pub fn new(start: u64, bytes: u64) -> Self {
        Self { start, bytes, tag: 0 }
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes
    }
}

/// The most that some extents offer: bytes, bytes from a page boundary, and alignment.
#[derive(Clone, Copy, Default)]
struct Room([u64; 3]);

impl Room {
    fn of(extent: &Extent) -> Self {
        let paged = extent.end().saturating_sub(extent.start.wrapping_add(PAGE - 1) & !(PAGE - 1));
        // Its highest set bit is the best alignment of any address in the extent.
        Self([extent.bytes, paged, (extent.start - 1) ^ (extent.end() - 1)])
    }

    fn or(self, other: Self) -> Self {
        Self([0, 1, 2].map(|index| self.0[index].max(other.0[index])))
    }

    fn may_fit(self, bytes: u64, align: u64) -> bool {
        self.0[usize::from(align >= PAGE)] >= bytes && self.0[2] >= align
    }
}

#[derive(Clone)]
enum Entries {
    Extents(Vec<Extent>),
    /// None of them is empty.
    Subtrees(Vec<Extents>),
}

#[derive(Clone)]
pub(crate) struct Extents {
    entries: Entries,
    /// Of the first extent.
    start: u64,
    count: u64,
    bytes: u64,
    /// At least what is there. Only a search that fails lowers it, which keeps changes cheap.
    room: Cell<Room>,
}

impl Default for Extents {
    fn default() -> Self {
        Self::with(Entries::Extents(Vec::new()))
    }
}

/// The index of the last subtree that starts at or below `address`, or else of the first.
fn subtree_at(subtrees: &[Extents], address: u64) -> usize {
    subtrees.iter().skip(1).filter(|subtree| subtree.start <= address).count()
}

fn count_below(extents: &[Extent], address: u64) -> usize {
    extents.iter().filter(|extent| extent.start < address).count()
}

impl Entries {
    fn start(&self) -> u64 {
        match self {
            Self::Extents(extents) => extents.first().map_or(0, |first| first.start),
            Self::Subtrees(subtrees) => subtrees.first().map_or(0, |first| first.start),
        }
    }

    fn room(&self) -> Room {
        match self {
            Self::Extents(extents) => extents.iter().map(Room::of).fold(Room::default(), Room::or),
            Self::Subtrees(subtrees) => {
                subtrees.iter().map(|it| it.room.get()).fold(Room::default(), Room::or)
            }
        }
    }
}

impl Extents {
    fn with(entries: Entries) -> Self {
        let (count, bytes) = match &entries {
            Entries::Extents(all) => (all.len() as u64, all.iter().map(|it| it.bytes).sum()),
            Entries::Subtrees(all) => {
                (all.iter().map(|it| it.count).sum(), all.iter().map(|it| it.bytes).sum())
            }
        };
        Self { start: entries.start(), count, bytes, room: entries.room().into(), entries }
    }

    pub fn of(start: u64, bytes: u64) -> Self {
        Self::with(Entries::Extents(vec![Extent::new(start, bytes)]))
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The lowest extent with room for `bytes` at a multiple of `align`.
    pub fn first_fit(&self, bytes: u64, align: u64) -> Option<Extent> {
        let fits = |it: &Extent| ((it.start + align - 1) & !(align - 1)) + bytes <= it.end();
        let found = match &self.entries {
            Entries::Extents(extents) => extents.iter().copied().find(fits),
            Entries::Subtrees(subtrees) => (subtrees.iter())
                .filter(|subtree| subtree.room.get().may_fit(bytes, align))
                .find_map(|subtree| subtree.first_fit(bytes, align)),
        };
        if found.is_none() {
            self.room.set(self.entries.room());
        }
        found
    }

    /// The last extent that starts below `address`, and the first that does not.
    pub fn around(&self, address: u64) -> [Option<Extent>; 2] {
        match &self.entries {
            Entries::Extents(extents) => {
                let index = count_below(extents, address);
                [extents[..index].last().copied(), extents.get(index).copied()]
            }
            Entries::Subtrees(subtrees) => {
                let index = subtree_at(subtrees, address.saturating_sub(1));
                let [lower, upper] = subtrees[index].around(address);
                [lower, upper.or_else(|| subtrees.get(index + 1)?.around(0)[1])]
            }
        }
    }

    /// The number and the bytes of the extents that start below `address`.
    pub fn below(&self, address: u64) -> (u64, u64) {
        match &self.entries {
            Entries::Extents(extents) => {
                let below = &extents[..count_below(extents, address)];
                (below.len() as u64, below.iter().map(|extent| extent.bytes).sum())
            }
            Entries::Subtrees(subtrees) => {
                let index = subtree_at(subtrees, address);
                let add = |(count, bytes), it: &Self| (count + it.count, bytes + it.bytes);
                subtrees[..index].iter().fold(subtrees[index].below(address), add)
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Extent> {
        let mut from = 0;
        let leaves = std::iter::from_fn(move || {
            let leaf = self.leaf_from(from)?;
            from = leaf.last()?.start + 1;
            Some(leaf)
        });
        leaves.flatten().copied()
    }

    /// The first run of extents that starts at or above `address`, which lies within none.
    fn leaf_from(&self, address: u64) -> Option<&[Extent]> {
        match &self.entries {
            Entries::Extents(extents) => (self.start >= address).then_some(extents),
            Entries::Subtrees(subtrees) => {
                let later = &subtrees[subtree_at(subtrees, address)..];
                later.iter().find_map(|subtree| subtree.leaf_from(address))
            }
        }
    }

    /// Does not merge it with its neighbours.
    pub fn insert(&mut self, extent: Extent) {
        if let Some(upper) = self.add(extent) {
            *self = Self::with(Entries::Subtrees(vec![std::mem::take(self), upper]));
        }
    }

    /// Returns its upper half, if it had to be split.
    fn add(&mut self, extent: Extent) -> Option<Self> {
        let upper = match &mut self.entries {
            Entries::Extents(all) => {
                all.insert(count_below(all, extent.start), extent);
                (all.len() > MOST_ENTRIES).then(|| Entries::Extents(all.split_off(all.len() / 2)))
            }
            Entries::Subtrees(all) => {
                let index = subtree_at(all, extent.start);
                if let Some(upper) = all[index].add(extent) {
                    all.insert(index + 1, upper);
                }
                (all.len() > MOST_ENTRIES).then(|| Entries::Subtrees(all.split_off(all.len() / 2)))
            }
        };
        self.note(extent);
        let upper = Self::with(upper?);
        (self.count, self.bytes) = (self.count - upper.count, self.bytes - upper.bytes);
        Some(upper)
    }

    /// For after `extent` has joined its entries.
    fn note(&mut self, extent: Extent) {
        self.start = self.entries.start();
        if extent.bytes > 0 {
            (self.count, self.bytes) = (self.count + 1, self.bytes + extent.bytes);
            self.room.set(self.room.get().or(Room::of(&extent)));
        }
    }

    /// Puts `extent` in the place of the one at `start`, or removes that if `extent` is empty.
    /// Returns the bytes of the old one.
    pub fn replace(&mut self, start: u64, extent: Extent) -> u64 {
        let old_bytes = match &mut self.entries {
            Entries::Extents(extents) => {
                let index = count_below(extents, start);
                assert_eq!(extents[index].start, start, "an extent starts there");
                match extent.bytes {
                    0 => extents.remove(index).bytes,
                    _ => std::mem::replace(&mut extents[index], extent).bytes,
                }
            }
            Entries::Subtrees(subtrees) => {
                let index = subtree_at(subtrees, start);
                let old_bytes = subtrees[index].replace(start, extent);
                if subtrees[index].count == 0 {
                    subtrees.remove(index);
                }
                if subtrees.is_empty() {
                    self.entries = Entries::Extents(Vec::new());
                }
                old_bytes
            }
        };
        (self.count, self.bytes) = (self.count - 1, self.bytes - old_bytes);
        self.note(extent);
        old_bytes
    }

    pub fn remove(&mut self, start: u64) {
        self.replace(start, Extent::default());
    }

    /// Takes `piece` out of the extent that it lies in.
    pub fn cut(&mut self, from: Extent, piece: Extent) {
        let rest = Extent::new(piece.end(), from.end() - piece.end());
        if piece.start == from.start {
            self.replace(from.start, rest);
            return;
        }
        self.replace(from.start, Extent::new(from.start, piece.start - from.start));
        if rest.bytes > 0 {
            self.insert(rest);
        }
    }

    /// Adds `piece`, joined with those that it touches, of which the lowest keeps its tag. Returns
    /// the tags that were lost, in address order.
    pub fn merge(&mut self, piece: Extent) -> [Option<u32>; 2] {
        let [lower, upper] = self.around(piece.start);
        let lower = lower.filter(|lower| lower.end() == piece.start);
        let upper = upper.filter(|upper| upper.start == piece.end());
        let first = lower.unwrap_or(piece);
        let joined = Extent { bytes: upper.unwrap_or(piece).end() - first.start, ..first };
        if let Some((_, upper)) = lower.zip(upper) {
            self.remove(upper.start);
        }
        match lower.or(upper) {
            Some(old) => _ = self.replace(old.start, joined),
            None => self.insert(joined),
        }
        [lower.map(|_| piece.tag), upper.map(|upper| upper.tag)]
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_agrees_with_a_search_of_every_byte() {
        let mut random = StdRng::seed_from_u64(1);
        let mut extents = Extents::of(1, 20_000);
        let mut is_free: Vec<bool> = (0..20_100).map(|byte| (1..=20_000).contains(&byte)).collect();
        let mut taken: Vec<Extent> = Vec::new();
        for _ in 0..4000 {
            if !taken.is_empty() && random.random_ratio(2, 5) {
                let piece = taken.swap_remove(random.random_range(0..taken.len()));
                is_free[piece.start as usize..piece.end() as usize].fill(true);
                extents.merge(piece);
                continue;
            }
            let (bytes, align) = (random.random_range(1..20), 1 << random.random_range(0..7));
            let expected = (0..20_050)
                .step_by(align)
                .find(|&start| is_free[start..start + bytes].iter().all(|&free| free));
            let found = extents.first_fit(bytes as u64, align as u64);
            let start = found.map(|found| found.start.next_multiple_of(align as u64));
            assert_eq!(start, expected.map(|start| start as u64));
            let Some((found, start)) = found.zip(start) else { continue };
            let before = &is_free[..found.start as usize];
            let runs = before.windows(2).filter(|pair| !pair[0] && pair[1]).count();
            let free_bytes = before.iter().filter(|&&free| free).count();
            assert_eq!(extents.below(found.start), (runs as u64, free_bytes as u64));
            assert_eq!(extents.iter().nth(runs), Some(found));
            taken.push(Extent::new(start, bytes as u64));
            extents.cut(found, Extent::new(start, bytes as u64));
            is_free[start as usize..start as usize + bytes].fill(false);
        }
    }
}
