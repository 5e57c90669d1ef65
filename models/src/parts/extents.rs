//! Free memory in address order, for first fit.
//!
//! The originals walk a list or a bitmap. This treap finds the same block, and how many lie before
//! it, in logarithmic time, so that a model can report a walk without making it.

use crate::model::PAGE;
use crate::table::append;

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

/// The empty subtree.
const NIL: usize = 0;

#[derive(Clone, Copy, Default)]
struct Node {
    extent: Extent,
    children: [u32; 2],
    priority: u32,
    // The rest are of its subtree.
    count: u32,
    total_bytes: u64,
    largest: u64,
    /// The same, counted from a page boundary.
    largest_paged: u64,
    /// Below the highest set bit lies the best alignment of any address in an extent.
    alignments: u64,
}

#[derive(Clone)]
pub(crate) struct Extents {
    nodes: Vec<Node>,
    spare: Vec<usize>,
    root: usize,
    random: u32,
}

impl Default for Extents {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], spare: Vec::new(), root: NIL, random: 1 }
    }
}

impl Extents {
    pub fn of(start: u64, bytes: u64) -> Self {
        let mut extents = Self::default();
        extents.insert(Extent::new(start, bytes));
        extents
    }

    pub fn count(&self) -> u64 {
        self.nodes[self.root].count.into()
    }

    /// The lowest extent with room for `bytes` at a multiple of `align`.
    pub fn first_fit(&self, bytes: u64, align: u64) -> Option<Extent> {
        self.first_fit_in(self.root, bytes, align)
    }

    /// The last extent that starts below `address`, and the first that does not.
    pub fn around(&self, address: u64) -> [Option<Extent>; 2] {
        let (mut id, mut found) = (self.root, [NIL; 2]);
        while id != NIL {
            let is_below = self.nodes[id].extent.start < address;
            found[usize::from(!is_below)] = id;
            id = self.child(id, is_below);
        }
        found.map(|id| (id != NIL).then(|| self.nodes[id].extent))
    }

    /// The number and the bytes of the extents that start below `address`.
    pub fn below(&self, address: u64) -> (u64, u64) {
        let (mut id, mut count, mut bytes) = (self.root, 0, 0);
        while id != NIL {
            let (node, left) = (&self.nodes[id], &self.nodes[self.child(id, false)]);
            if node.extent.start < address {
                count += u64::from(left.count) + 1;
                bytes += left.total_bytes + node.extent.bytes;
            }
            id = self.child(id, node.extent.start < address);
        }
        (count, bytes)
    }

    pub fn iter(&self) -> impl Iterator<Item = Extent> {
        let (mut path, mut id) = (Vec::new(), self.root);
        std::iter::from_fn(move || {
            while id != NIL {
                path.push(id);
                id = self.child(id, false);
            }
            let next = path.pop()?;
            id = self.child(next, true);
            Some(self.nodes[next].extent)
        })
    }

    /// Does not merge it with its neighbours.
    pub fn insert(&mut self, extent: Extent) {
        // Marsaglia's xorshift.
        self.random ^= self.random << 13;
        self.random ^= self.random >> 17;
        self.random ^= self.random << 5;
        let id =
            self.spare.pop().unwrap_or_else(|| append(&mut self.nodes, Node::default()) as usize);
        self.nodes[id] = Node { extent, priority: self.random, ..Node::default() };
        self.root = self.insert_in(self.root, id);
    }

    /// Puts `extent` in the place of the one at `start`, or removes that if `extent` is empty.
    pub fn replace(&mut self, start: u64, extent: Extent) {
        self.root = self.replace_in(self.root, start, extent);
    }

    pub fn remove(&mut self, start: u64) {
        self.replace(start, Extent::default());
    }

    /// Takes `piece` out of the extent that it lies in.
    pub fn cut(&mut self, from: Extent, piece: Extent) {
        let rest = Extent::new(piece.end(), from.end() - piece.end());
        if piece.start == from.start {
            return self.replace(from.start, rest);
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
            Some(old) => self.replace(old.start, joined),
            None => self.insert(joined),
        }
        [lower.map(|_| piece.tag), upper.map(|upper| upper.tag)]
    }

    fn child(&self, id: usize, is_right: bool) -> usize {
        self.nodes[id].children[usize::from(is_right)] as usize
    }

    /// Returns `id`.
    #[inline(always)]
    fn set_child(&mut self, id: usize, is_right: bool, child: usize) -> usize {
        self.nodes[id].children[usize::from(is_right)] = child as u32;
        let [left, right] = self.nodes[id].children.map(|child| self.nodes[child as usize]);
        let node = &mut self.nodes[id];
        let own = node.extent;
        node.count = left.count + 1 + right.count;
        node.total_bytes = left.total_bytes + own.bytes + right.total_bytes;
        node.largest = left.largest.max(own.bytes).max(right.largest);
        let paged = own.end().saturating_sub(own.start.wrapping_add(PAGE - 1) & !(PAGE - 1));
        node.largest_paged = left.largest_paged.max(paged).max(right.largest_paged);
        node.alignments = left.alignments | ((own.start - 1) ^ (own.end() - 1)) | right.alignments;
        id
    }

    fn first_fit_in(&self, id: usize, bytes: u64, align: u64) -> Option<Extent> {
        let Node { extent, largest, largest_paged, alignments, .. } = &self.nodes[id];
        if *(if align < PAGE { largest } else { largest_paged }) < bytes || *alignments < align {
            return None;
        }
        let fits = ((extent.start + align - 1) & !(align - 1)) + bytes <= extent.end();
        (self.first_fit_in(self.child(id, false), bytes, align))
            .or(fits.then_some(*extent))
            .or_else(|| self.first_fit_in(self.child(id, true), bytes, align))
    }

    fn insert_in(&mut self, id: usize, new: usize) -> usize {
        if id == NIL {
            return self.set_child(new, false, NIL);
        }
        let side = self.nodes[id].extent.start < self.nodes[new].extent.start;
        let child = self.insert_in(self.child(id, side), new);
        if self.nodes[child].priority <= self.nodes[id].priority {
            return self.set_child(id, side, child);
        }
        self.set_child(id, side, self.child(child, !side));
        self.set_child(child, !side, id)
    }

    fn replace_in(&mut self, id: usize, start: u64, extent: Extent) -> usize {
        assert!(id != NIL, "an extent starts there");
        let own = self.nodes[id].extent.start;
        if own != start {
            let child = self.replace_in(self.child(id, own < start), start, extent);
            return self.set_child(id, own < start, child);
        }
        if extent.bytes == 0 {
            self.spare.push(id);
            return self.join(self.child(id, false), self.child(id, true));
        }
        self.nodes[id].extent = extent;
        self.set_child(id, false, self.child(id, false))
    }

    fn join(&mut self, left: usize, right: usize) -> usize {
        if left == NIL || right == NIL {
            return left.max(right);
        }
        if self.nodes[left].priority > self.nodes[right].priority {
            let child = self.join(self.child(left, true), right);
            return self.set_child(left, true, child);
        }
        let child = self.join(left, self.child(right, false));
        self.set_child(right, false, child)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_agrees_with_a_search_of_every_byte() {
        let mut random = StdRng::seed_from_u64(1);
        let mut extents = Extents::of(1, 2000);
        let mut is_free: Vec<bool> = (0..2100).map(|byte| (1..=2000).contains(&byte)).collect();
        let mut taken: Vec<Extent> = Vec::new();
        for _ in 0..4000 {
            if !taken.is_empty() && random.random_ratio(2, 5) {
                let piece = taken.swap_remove(random.random_range(0..taken.len()));
                is_free[piece.start as usize..piece.end() as usize].fill(true);
                extents.merge(piece);
                continue;
            }
            let (bytes, align) = (random.random_range(1..20), 1 << random.random_range(0..7));
            let expected = (0..2050)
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
