//! Cuts an affinity graph into groups, greedily, as HALO does.

use crate::Affinity;

/// Contexts are kept, the busiest first, until they have this share of the accesses.
const COVERED: f64 = 0.9;
const MOST_NODES: usize = 1024;
const MOST_GROUPS: usize = 15;
/// A node may join if it lowers the group's density by less than this.
const TOLERANCE: f64 = 0.05;
/// Of all accesses, for a group to be worth having.
const LEAST_WEIGHT: f64 = 0.001;

/// The weight of a subgraph's edges, and what it is made of.
#[derive(Clone, Copy, Default)]
struct Subgraph {
    weight: f64,
    nodes: usize,
    loops: usize,
}

impl Subgraph {
    fn density(self) -> f64 {
        self.weight / (self.loops + self.nodes * (self.nodes - 1) / 2).max(1) as f64
    }
}

impl Affinity {
    /// Up to 15 groups of contexts, that with the heaviest edge first.
    pub fn clusters(&self) -> Vec<Vec<u32>> {
        let all: f64 = self.visits.iter().sum();
        let (mut free, mut groups) = (self.busiest(COVERED * all), Vec::new());
        while groups.len() < MOST_GROUPS
            && let Some(seed) = self.seed(&free)
        {
            let (members, weight) = self.grow(free.remove(seed), &mut free);
            groups.extend((weight >= LEAST_WEIGHT * all).then_some(members));
        }
        groups
    }

    fn weight(&self, one: u32, other: u32) -> f64 {
        self.edges.get(&(one.min(other), one.max(other))).copied().unwrap_or(0.0)
    }

    fn busiest(&self, mut wanted: f64) -> Vec<u32> {
        let visits = |node: &u32| self.visits[*node as usize];
        let mut nodes: Vec<u32> = (0..self.visits.len() as u32).collect();
        nodes.sort_by(|one, other| visits(other).total_cmp(&visits(one)));
        let is_needed = |node: &u32| {
            wanted -= visits(node);
            wanted + visits(node) > 0.0
        };
        nodes.into_iter().take_while(is_needed).take(MOST_NODES).collect()
    }

    /// Where the busier end of the heaviest edge is among the `free` nodes.
    fn seed(&self, free: &[u32]) -> Option<usize> {
        let pairs =
            (0..free.len()).flat_map(|one| (one..free.len()).map(move |other| (one, other)));
        let edges = pairs.map(|(one, other)| (one, self.weight(free[one], free[other])));
        edges.filter(|edge| edge.1 > 0.0).min_by(|a, b| b.1.total_cmp(&a.1)).map(|edge| edge.0)
    }

    /// Returns the members, and the weight of their edges.
    fn grow(&self, seed: u32, free: &mut Vec<u32>) -> (Vec<u32>, f64) {
        let join = |graph: Subgraph, members: &[u32], node: u32| {
            let own = self.weight(node, node);
            let links: f64 = members.iter().map(|&member| self.weight(member, node)).sum();
            Subgraph {
                weight: graph.weight + own + links,
                nodes: graph.nodes + 1,
                loops: graph.loops + usize::from(own > 0.0),
            }
        };
        let alone = |node: u32| join(Subgraph::default(), &[], node);
        let (mut members, mut graph) = (vec![seed], alone(seed));
        loop {
            let benefit = |node: u32| {
                let apart = graph.density().max(alone(node).density());
                join(graph, &members, node).density() - (1.0 - TOLERANCE) * apart
            };
            let benefits = free.iter().map(|&node| benefit(node)).enumerate();
            let Some((index, _)) =
                benefits.filter(|it| it.1 > 0.0).min_by(|a, b| b.1.total_cmp(&a.1))
            else {
                return (members, graph.weight);
            };
            graph = join(graph, &members, free[index]);
            members.push(free.remove(index));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_parts_become_groups_and_idle_contexts_are_left_out() {
        let mut graph = Affinity::default();
        graph.visits = vec![90.0, 100.0, 80.0, 70.0, 60.0, 1.0];
        graph.edges.extend([
            ((0, 1), 50.0),
            ((0, 2), 49.0),
            ((1, 2), 48.0),
            ((2, 3), 5.0),
            ((3, 4), 30.0),
            ((4, 5), 99.0),
        ]);
        assert_eq!(graph.clusters(), [vec![1, 0, 2], vec![3, 4]]);
    }
}
