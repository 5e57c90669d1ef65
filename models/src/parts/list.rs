//! Doubly linked lists whose links lie in the allocator's metadata.

use crate::probe::Probe;

/// The id that no node has.
pub(crate) const NONE: u32 = 0;
const LINK_BYTES: u64 = 16;

#[derive(Clone, Copy, Default)]
pub(crate) struct Links {
    previous: u32,
    next: u32,
}

pub(crate) trait Nodes {
    fn links(&self, id: u32) -> Links;

    fn links_mut(&mut self, id: u32) -> &mut Links;

    /// Where the real code keeps the node's links.
    fn address(&self, id: u32) -> u64;
}

#[derive(Clone, Copy)]
pub(crate) struct List {
    first: u32,
    last: u32,
    len: u32,
    /// Of its head.
    pub address: u64,
}

fn some(id: u32) -> Option<u32> {
    (id != NONE).then_some(id)
}

impl List {
    pub fn at(address: u64) -> Self {
        Self { first: NONE, last: NONE, len: 0, address }
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline(always)]
    pub fn first(&self, probe: &mut impl Probe) -> Option<u32> {
        probe.read(self.address, 8);
        some(self.first)
    }

    pub fn last(&self, probe: &mut impl Probe) -> Option<u32> {
        probe.read(self.address + 8, 8);
        some(self.last)
    }

    pub fn iter<'a, N: Nodes>(&self, nodes: &'a N) -> impl Iterator<Item = u32> + use<'a, N> {
        std::iter::successors(some(self.first), |&id| some(nodes.links(id).next))
    }

    #[inline(always)]
    pub fn push_front(&mut self, nodes: &mut impl Nodes, id: u32, probe: &mut impl Probe) {
        self.insert(nodes, id, Links { previous: NONE, next: self.first }, probe);
    }

    #[inline(always)]
    pub fn push_back(&mut self, nodes: &mut impl Nodes, id: u32, probe: &mut impl Probe) {
        self.insert(nodes, id, Links { previous: self.last, next: NONE }, probe);
    }

    #[inline(always)]
    pub fn remove(&mut self, nodes: &mut impl Nodes, id: u32, probe: &mut impl Probe) {
        let Links { previous, next } = nodes.links(id);
        probe.write(nodes.address(id), LINK_BYTES);
        self.set_next(nodes, previous, next, probe);
        self.set_previous(nodes, next, previous, probe);
        self.len -= 1;
    }

    /// Makes `id` the first, keeping the cyclic order.
    pub fn rotate_to(&mut self, nodes: &mut impl Nodes, id: u32, probe: &mut impl Probe) {
        let (first, last, previous) = (self.first, self.last, nodes.links(id).previous);
        if id == first {
            return;
        }
        self.set_next(nodes, last, first, probe);
        self.set_previous(nodes, first, last, probe);
        self.set_next(nodes, previous, NONE, probe);
        self.set_previous(nodes, id, NONE, probe);
        probe.write(self.address, LINK_BYTES);
        (self.first, self.last) = (id, previous);
    }

    #[inline(always)]
    fn insert(&mut self, nodes: &mut impl Nodes, id: u32, links: Links, probe: &mut impl Probe) {
        *nodes.links_mut(id) = links;
        probe.write(nodes.address(id), LINK_BYTES);
        self.set_next(nodes, links.previous, id, probe);
        self.set_previous(nodes, links.next, id, probe);
        self.len += 1;
    }

    #[inline(always)]
    fn set_next(&mut self, nodes: &mut impl Nodes, of: u32, next: u32, probe: &mut impl Probe) {
        if of == NONE {
            self.first = next;
            return probe.write(self.address, 8);
        }
        nodes.links_mut(of).next = next;
        probe.write(nodes.address(of), 8);
    }

    #[inline(always)]
    fn set_previous(&mut self, nodes: &mut impl Nodes, of: u32, to: u32, probe: &mut impl Probe) {
        if of == NONE {
            self.last = to;
            return probe.write(self.address + 8, 8);
        }
        nodes.links_mut(of).previous = to;
        probe.write(nodes.address(of) + 8, 8);
    }
}
