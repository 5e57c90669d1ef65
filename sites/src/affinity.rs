//! Which allocation contexts' objects are used together, by the method of HALO (Savage and Jones,
//! CGO 2020).

use std::collections::VecDeque;

use heapsmith_trace::{Access, ObjectId};
use rustc_hash::FxHashMap;

/// How far back each access looks, in bytes accessed.
const QUEUE_BYTES: u64 = 128;

/// Objects are numbered from 1 as they are made.
#[derive(Clone, Copy, Default)]
struct Object {
    context: Option<u32>,
    number: u64,
    /// Of the objects that its context made just before and just after it.
    previous: u64,
    next: u64,
}

/// A graph with a node for each context, numbered from 0 by the caller.
#[derive(Default)]
pub struct Affinity {
    /// The lower node comes first.
    pub(crate) edges: FxHashMap<(u32, u32), f64>,
    /// By context. Successive accesses to one object count once.
    pub(crate) visits: Vec<f64>,
    /// By [`Access::owner`].
    objects: Vec<Object>,
    /// By context: the owner and the number of its latest object.
    latest: Vec<(usize, u64)>,
    made: u64,
    /// Owners and bytes, the latest first.
    queue: VecDeque<(usize, u64)>,
}

impl Affinity {
    /// An object is made or moved. One with no context only takes room in the queue.
    pub fn allocated(&mut self, object: ObjectId, context: Option<u32>) {
        let owner = object.0 as usize + 1;
        self.objects.resize(self.objects.len().max(owner + 1), Object::default());
        self.queue.retain(|&(queued, _)| queued != owner);
        self.made += 1;
        let mut new = Object { context, number: self.made, previous: 0, next: u64::MAX };
        if let Some(context) = context.map(|context| context as usize) {
            self.latest.resize(self.latest.len().max(context + 1), (0, 0));
            self.visits.resize(self.visits.len().max(context + 1), 0.0);
            let (earlier, number) =
                std::mem::replace(&mut self.latest[context], (owner, self.made));
            new.previous = number;
            if self.objects[earlier].number == number {
                self.objects[earlier].next = self.made;
            }
        }
        self.objects[owner] = new;
    }

    /// Accesses were left out, or another trace begins.
    pub fn interrupt(&mut self) {
        self.queue.clear();
    }

    /// Each access stands for `weight` of the program's.
    pub fn accessed(&mut self, accesses: &[Access], weight: f64) {
        for access in accesses {
            let owner = access.owner();
            let is_repeat = self.queue.front().is_some_and(|&(latest, _)| latest == owner);
            if owner == 0 || owner >= self.objects.len() || is_repeat {
                continue;
            }
            self.connect(owner, weight);
            self.queue.push_front((owner, access.size()));
            let mut bytes = 0;
            let is_near = |&&(_, size): &&(usize, u64)| {
                bytes += size;
                bytes - size < QUEUE_BYTES
            };
            let near = self.queue.iter().take_while(is_near).count();
            self.queue.truncate(near);
        }
    }

    /// Two objects can only become neighbours if neither context made another between them.
    fn connect(&mut self, owner: usize, weight: f64) {
        let own = self.objects[owner];
        let Some(context) = own.context else { return };
        self.visits[context as usize] += weight;
        for (index, &(queued, _)) in self.queue.iter().enumerate() {
            let other = self.objects[queued];
            let (older, newer) =
                if other.number < own.number { (other, own) } else { (own, other) };
            if let Some(neighbour) = other.context
                && queued != owner
                && older.next >= newer.number
                && newer.previous <= older.number
                && self.queue.iter().take(index).all(|&(seen, _)| seen != queued)
            {
                *self.edges.entry((context.min(neighbour), context.max(neighbour))).or_default() +=
                    weight;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_objects_that_could_be_neighbours_and_are_used_together_are_joined() {
        let mut graph = Affinity::default();
        let read = |object: u32, size| Access::new(Some(ObjectId(object)), 0, size, false).unwrap();
        for (object, context) in (0..).zip([0, 1, 2, 0, 1, 3]) {
            graph.allocated(ObjectId(object), Some(context));
        }
        let mut edges_of = |accesses: &[Access]| {
            graph.interrupt();
            graph.accessed(accesses, 2.0);
            let mut edges: Vec<_> = graph.edges.drain().collect();
            edges.sort_by_key(|edge| edge.0);
            edges
        };
        assert_eq!(edges_of(&[read(0, 8), read(0, 8), read(1, 8)]), [((0, 1), 2.0)]);
        assert_eq!(edges_of(&[read(0, 8), read(3, 8)]), [((0, 0), 2.0)]);
        assert_eq!(edges_of(&[read(0, 8), read(4, 8)]), []);
        assert_eq!(
            edges_of(&[read(2, 8), read(5, 64), read(0, 64), read(4, 8)]),
            [((0, 2), 2.0), ((1, 3), 2.0), ((2, 3), 2.0)]
        );
    }
}
