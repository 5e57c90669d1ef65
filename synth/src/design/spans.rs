//! Chooses span sizes. `c/core/spans.h` has the layout.

/// The segment map has one byte for the distance to a span's end.
pub(crate) const MAX_SPAN_KIB: u32 = 256;
const SPAN_OVERHEAD: u32 = 48;

pub(crate) fn blocks_in(span_kib: u32, block_bytes: u32) -> u32 {
    (span_kib * 1024).saturating_sub(SPAN_OVERHEAD) / block_bytes
}

/// The span sizes worth having for one block size: each wastes less per block than all before it, or
/// is twice as large as the last and wastes little more.
pub(crate) struct SpanChoices {
    block_bytes: u32,
    /// Span size in KiB, and the descriptor and tail bytes that each block carries.
    choices: Vec<(u32, f64)>,
}

impl SpanChoices {
    pub fn new(block_bytes: u32) -> Self {
        let mut choices: Vec<(u32, f64)> = Vec::new();
        for kib in (1..=MAX_SPAN_KIB).filter(|&kib| blocks_in(kib, block_bytes) > 0) {
            let waste = f64::from(kib * 1024) / f64::from(blocks_in(kib, block_bytes))
                - f64::from(block_bytes);
            let is_worth_having = |&(last_kib, last_waste): &(u32, f64)| {
                waste < 0.95 * last_waste || (kib >= 2 * last_kib && waste < 1.05 * last_waste)
            };
            if choices.last().is_none_or(is_worth_having) {
                choices.push((kib, waste));
            }
        }
        Self { block_bytes, choices }
    }

    /// The smallest that is worth having from `kib` on, or else the largest.
    pub fn at_least(&self, kib: u32) -> u32 {
        let index = self.choices.partition_point(|&(own, _)| own < kib);
        self.choices[index.min(self.choices.len() - 1)].0
    }

    /// The span size that wastes least with `blocks` live, and the bytes that it wastes. Besides
    /// tails, about one span's worth of blocks stands unused in spans that are partly full.
    pub fn best(&self, blocks: f64) -> (u32, f64) {
        self.cheapest(blocks, 0.0)
    }

    /// The same, where the time for making spans of one block each is as bad as `making_bytes`.
    pub fn cheapest(&self, blocks: f64, making_bytes: f64) -> (u32, f64) {
        let cost = |&(kib, per_block): &(u32, f64)| {
            let making = making_bytes / f64::from(blocks_in(kib, self.block_bytes));
            (kib, blocks * per_block + f64::from(kib * 1024 - self.block_bytes) + making)
        };
        self.choices
            .iter()
            .map(cost)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .expect("every class fits the largest span")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_grow_with_use_and_end_where_blocks_do() {
        let choices = SpanChoices::new(4368);
        assert_eq!(choices.best(1.0).0, 5);
        let (kib, _) = choices.best(2000.0);
        assert_eq!((kib, kib * 1024 - blocks_in(kib, 4368) * 4368), (47, 80));
    }
}
