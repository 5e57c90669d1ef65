//! An index over one of SLOB's lists. It finds the next page with room, and how far along the list
//! that is, in logarithmic time. It is a treap in the list's cyclic order, whose ids are the pages'.

use super::page::Room;
use crate::table::slot_of;

const NIL: u32 = 0;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: u32,
    children: [u32; 2],
    own: Room,
    // These two are of its subtree.
    room: Room,
    count: u32,
}

pub(super) struct Ring {
    nodes: Vec<Node>,
    /// Its parent is [`NIL`].
    root: u32,
}

/// Ids are reused in patterns, which this hash hides.
fn priority(id: u32) -> u32 {
    let mixed = id.wrapping_mul(0x9e37_79b9);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b)
}

impl Ring {
    pub fn new() -> Self {
        Self { nodes: vec![Node::default()], root: NIL }
    }

    /// `next` is absent if the ring is empty.
    pub fn insert_before(&mut self, next: Option<u32>, id: u32, room: Room) {
        *slot_of(&mut self.nodes, id) = Node { own: room, ..Node::default() };
        let (mut parent, mut side) = (next.unwrap_or(NIL), 0);
        while parent != NIL && self.node(parent).children[side] != NIL {
            (parent, side) = (self.node(parent).children[side], 1);
        }
        self.attach(parent, side, id);
        while self.node(id).parent != NIL && priority(id) > priority(self.node(id).parent) {
            self.lift(id);
        }
        self.update_from(id);
    }

    pub fn remove(&mut self, id: u32) {
        while let children = self.node(id).children
            && !children.contains(&NIL)
        {
            self.lift(children[usize::from(priority(children[1]) > priority(children[0]))]);
        }
        let Node { parent, children, .. } = self.node(id);
        self.attach(parent, self.side_of(id), children[0].max(children[1]));
        self.update_from(parent);
    }

    pub fn set_room(&mut self, id: u32, room: Room) {
        self.nodes[id as usize].own = room;
        self.update_from(id);
    }

    #[inline]
    pub fn widen(&mut self, mut id: u32, room: Room) {
        self.nodes[id as usize].own = self.node(id).own.with(room);
        while id != NIL && !self.node(id).room.holds(room) {
            self.nodes[id as usize].room = self.node(id).room.with(room);
            id = self.node(id).parent;
        }
    }

    /// The first from `start` on, and round, whose room holds `wanted`.
    pub fn next_with(&self, start: u32, wanted: Room) -> Option<u32> {
        let (mut id, mut is_ahead) = (start, true);
        while id != NIL {
            let Node { own, children, parent, .. } = self.node(id);
            if is_ahead && own.holds(wanted) {
                return Some(id);
            }
            if is_ahead && self.node(children[1]).room.holds(wanted) {
                return self.first_in(children[1], wanted);
            }
            (id, is_ahead) = (parent, self.side_of(id) == 0);
        }
        self.first_in(self.root, wanted)
    }

    /// How many steps lead from one to the other.
    pub fn distance(&self, from: u32, to: u32) -> u32 {
        let count = self.node(self.root).count;
        (self.rank(to) + count - self.rank(from)) % count
    }

    #[inline(always)]
    fn node(&self, id: u32) -> Node {
        self.nodes[id as usize]
    }

    fn side_of(&self, id: u32) -> usize {
        usize::from(self.node(self.node(id).parent).children[1] == id)
    }

    fn rank(&self, id: u32) -> u32 {
        let before = |id: u32| self.node(self.node(id).children[0]).count;
        let path = std::iter::successors(Some(id), |&id| {
            Some(self.node(id).parent).filter(|&id| id != NIL)
        });
        before(id)
            + path
                .filter(|&id| self.side_of(id) == 1)
                .map(|id| before(self.node(id).parent) + 1)
                .sum::<u32>()
    }

    fn first_in(&self, mut id: u32, wanted: Room) -> Option<u32> {
        while self.node(id).room.holds(wanted) {
            let Node { own, children: [left, right], .. } = self.node(id);
            match (self.node(left).room.holds(wanted), own.holds(wanted)) {
                (true, _) => id = left,
                (false, true) => return Some(id),
                (false, false) => id = right,
            }
        }
        None
    }

    fn attach(&mut self, parent: u32, side: usize, child: u32) {
        *if parent == NIL {
            &mut self.root
        } else {
            &mut self.nodes[parent as usize].children[side]
        } = child;
        if child != NIL {
            self.nodes[child as usize].parent = parent;
        }
    }

    /// Rotates it above its parent.
    fn lift(&mut self, id: u32) {
        let (parent, side) = (self.node(id).parent, self.side_of(id));
        self.attach(self.node(parent).parent, self.side_of(parent), id);
        self.attach(parent, side, self.node(id).children[1 - side]);
        self.attach(id, 1 - side, parent);
        self.update(parent);
    }

    fn update(&mut self, id: u32) {
        let [left, right] = self.node(id).children.map(|child| self.node(child));
        let node = &mut self.nodes[id as usize];
        (node.room, node.count) =
            (node.own.with(left.room).with(right.room), left.count + 1 + right.count);
    }

    fn update_from(&mut self, mut id: u32) {
        while id != NIL {
            self.update(id);
            id = self.node(id).parent;
        }
    }
}
