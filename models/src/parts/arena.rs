//! Descriptors of slabs, pages and ranges, each of which can be on one [`List`](super::list::List).

use std::ops::{Index, IndexMut};

use slab::Slab;

use super::list::{Links, Nodes};
use crate::table::growth;

struct Entry<T> {
    value: T,
    links: Links,
    address: u64,
}

/// Ids start at 1.
pub(crate) struct Arena<T>(Slab<Entry<T>>);

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self(Slab::new())
    }
}

impl<T> Arena<T> {
    /// `address` is where the real code keeps the descriptor.
    pub fn add(&mut self, address: u64, value: T) -> u32 {
        self.0.reserve_exact(if self.0.len() == self.0.capacity() {
            growth(self.0.len())
        } else {
            0
        });
        self.0.insert(Entry { value, links: Links::default(), address }) as u32 + 1
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.0.remove(id as usize - 1).value
    }
}

impl<T> Index<u32> for Arena<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.0[id as usize - 1].value
    }
}

impl<T> IndexMut<u32> for Arena<T> {
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.0[id as usize - 1].value
    }
}

impl<T> Nodes for Arena<T> {
    fn links(&self, id: u32) -> Links {
        self.0[id as usize - 1].links
    }

    fn links_mut(&mut self, id: u32) -> &mut Links {
        &mut self.0[id as usize - 1].links
    }

    fn address(&self, id: u32) -> u64 {
        // `get`, so that a call whose result no one observes compiles to nothing.
        self.0.get(id as usize - 1).map_or(0, |entry| entry.address)
    }
}
