//! Charges each miss to the site that allocated the object.

use heapsmith_models::slot_of;
use heapsmith_sites::Usage;
use heapsmith_trace::StackId;

use crate::SiteMisses;

const SHOWN_SITES: usize = 10;

pub(super) struct Attribution<'a> {
    usage: &'a Usage,
    /// By owner: one more than its site, and 0 for what lies outside the heap.
    accounts: Vec<u32>,
    /// By account: L1, last-level and TLB misses in the open window, and scaled in the closed ones.
    open: Vec<[u64; 3]>,
    closed: Vec<[f64; 3]>,
    /// The accounts that have any in the open window.
    charged: Vec<usize>,
}

impl<'a> Attribution<'a> {
    pub fn new(usage: &'a Usage) -> Self {
        let count = usage.sites.len() + 1;
        let (open, closed) = (vec![[0; 3]; count], vec![[0.0; 3]; count]);
        Self { usage, accounts: vec![0], open, closed, charged: Vec::new() }
    }

    pub fn place(&mut self, owner: u32, stack: StackId) {
        *slot_of(&mut self.accounts, owner) =
            self.usage.site_of(stack).map_or(0, |site| site as u32 + 1);
    }

    #[inline]
    pub fn add(&mut self, owner: usize, misses: [u64; 3]) {
        let account = self.accounts[owner] as usize;
        if self.open[account] == [0; 3] {
            self.charged.push(account);
        }
        self.open[account].iter_mut().zip(misses).for_each(|(total, more)| *total += more);
    }

    pub fn close_window(&mut self, weight: f64) {
        for account in self.charged.drain(..) {
            let totals =
                self.closed[account].iter_mut().zip(std::mem::take(&mut self.open[account]));
            totals.for_each(|(total, misses)| *total += weight * misses as f64);
        }
    }

    /// The sites with the most L1 misses.
    pub fn finish(mut self, last_weight: f64, is_sampled: bool) -> Vec<SiteMisses> {
        self.close_window(last_weight);
        let mut accounts: Vec<_> =
            self.closed.iter().enumerate().filter(|(_, misses)| misses[0] > 0.0).collect();
        accounts.sort_by(|(_, one), (_, other)| other[0].total_cmp(&one[0]));
        let describe = |(account, misses): (usize, &[f64; 3])| {
            let [l1d_misses, llc_misses, dtlb_misses] = misses.map(|misses| misses.round() as u64);
            let stack = account.checked_sub(1).map(|site| self.usage.sites[site].stack.clone());
            let [llc_misses, dtlb_misses] =
                [llc_misses, dtlb_misses].map(|misses| (!is_sampled).then_some(misses));
            SiteMisses { stack, l1d_misses, llc_misses, dtlb_misses }
        };
        accounts.into_iter().take(SHOWN_SITES).map(describe).collect()
    }
}
