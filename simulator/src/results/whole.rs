//! The real allocators' results over all of a program's processes.

use heapsmith_choice::weighed_bytes;
use heapsmith_trace::{Summary, Trace};

use crate::{AllocatorResult, Basis, Comparison, Criterion, Latency, Recommendation};

impl Comparison {
    /// Over `trace`, which this is of, and its workers; `None` if it has none.
    ///
    /// The peak is that of the largest process, and the mean that of all processes together. Times are
    /// weighted by calls. Only those figures mean anything, and only real allocators are in it.
    pub fn whole_program(&self, trace: &Trace) -> Option<Self> {
        let workers = self.workers.iter().map(|(trace, comparison)| (&**trace, comparison));
        let parts: Vec<_> = [(trace, self)].into_iter().chain(workers).collect();
        let results = self.results.iter().filter_map(|result| joined(result, &parts)).collect();
        let whole = Self {
            results,
            live_bytes: Vec::new(),
            workers: Vec::new(),
            explanation: None,
            ..*self
        };
        (!self.workers.is_empty()).then_some(whole)
    }

    /// For the comparison of a whole program: by speed, by memory and, if there is one, by the limit.
    pub fn recommendations_for_whole(&self) -> Vec<Recommendation<'_>> {
        let mut found = self.recommend_among(Basis::Measured, &Summary::default());
        found.retain(|it| it.criterion != Criterion::TailLatency);
        found
    }
}

fn joined(first: &AllocatorResult, parts: &[(&Trace, &Comparison)]) -> Option<AllocatorResult> {
    let each: Vec<_> = (parts.iter())
        .map(|(trace, comparison)| {
            let own = comparison.results.iter().find(|it| it.allocator == first.allocator)?;
            Some((trace.share(), own))
        })
        .collect::<Option<_>>()?;
    let results = || each.iter().map(|(_, result)| result);
    let together = |bytes: fn(&AllocatorResult) -> u64| {
        each.iter().map(|(share, result)| share.running * bytes(result) as f64).sum::<f64>() as u64
    };
    let by_calls = |ns: &dyn Fn(&Latency) -> Option<f64>| -> Option<f64> {
        each.iter().map(|(share, it)| Some(share.calls * ns(it.latency_ns.as_ref()?)?)).sum()
    };
    let round_means = (0..).map_while(|round| by_calls(&|it| it.round_means.get(round).copied()));
    Some(AllocatorResult {
        failure: results().find_map(|result| result.failure.clone()),
        peak_footprint_bytes: results().map(|result| result.peak_footprint_bytes).max()?,
        mean_footprint_bytes: together(|result| result.mean_footprint_bytes),
        footprint_noise_bytes: weighed_bytes(
            first.footprint_noise_bytes as f64,
            together(|result| result.footprint_noise_bytes) as f64,
        ) as u64,
        unserved_mapping_bytes: 0,
        latency_ns: by_calls(&|it| Some(it.mean))
            .map(|mean| Latency::of_means(mean, round_means.collect())),
        start_up_spread: None,
        machines: Vec::new(),
        ..first.clone()
    })
}
