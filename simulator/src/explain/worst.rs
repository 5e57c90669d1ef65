//! Finds the waste that is worst among those that last.

use std::collections::VecDeque;

use super::results::Instant;

/// Waste must last a twentieth of the trace, so that a program's last frees do not count. Beyond a
/// second that grows only with its root, since a service's trace may be of hours.
fn lasting_ns(end_ns: u64) -> u64 {
    let seconds = end_ns as f64 / 1e9 / 20.0;
    (1e9 * seconds.min(seconds.sqrt())) as u64
}

/// Each sample is an instant with its wasted bytes, in order. Of the stretch whose least waste is
/// greatest, it returns the last instant with that least. Of stretches that are nearly equal the latest
/// counts, where the allocator has had its time.
pub(super) fn worst_lasting(samples: &[(Instant, u64)]) -> Option<Instant> {
    const NEARLY_EQUAL: u64 = 64;
    let lasting_ns = lasting_ns(samples.last()?.0.nanoseconds);
    // The samples of the stretch that no later one undercuts.
    let mut least: VecDeque<(Instant, u64)> = VecDeque::new();
    let mut floors = Vec::new();
    for &(instant, waste) in samples {
        while least.pop_back_if(|earlier| earlier.1 >= waste).is_some() {}
        least.push_back((instant, waste));
        while least.pop_front_if(|it| it.0.nanoseconds + lasting_ns < instant.nanoseconds).is_some()
        {
        }
        if instant.nanoseconds >= lasting_ns {
            floors.push(least[0]);
        }
    }
    let most = floors.iter().map(|floor| floor.1).max()?;
    floors.into_iter().rfind(|floor| floor.1 >= most - most / NEARLY_EQUAL).map(|floor| floor.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_spike_nor_the_last_frees_count() {
        let waste = |step: u64| match step {
            100..110 => 900,
            300..600 => 200,
            990.. => 1000,
            _ => 10,
        };
        let samples = Vec::from_iter(
            (0..1000).map(|it| (Instant { calls: it, nanoseconds: it << 20 }, waste(it))),
        );
        assert_eq!(worst_lasting(&samples).unwrap().calls, 599);
    }
}
