//! Keeps the linear searches of a slow model from stalling the others. Every step is counted, but
//! only so many go through the caches; the rest are charged what recent steps cost.

const FIRST_ALLOWANCE: i64 = 2_000_000;
const ALLOWANCE_PER_CALL: i64 = 4;
/// A walk of up to this many steps is always simulated.
const SHORT: u64 = 8;
const MOST_STEPS_OF_ONE: u64 = 1 << 16;
/// The cost of a step is the mean of about this many.
const STEPS_REMEMBERED: u64 = 1 << 18;

pub(super) struct Walks {
    allowance: i64,
    recent_steps: u64,
    recent_cycles: u64,
    pub unsimulated_steps: u64,
}

impl Walks {
    pub fn new() -> Self {
        Self { allowance: FIRST_ALLOWANCE, recent_steps: 0, recent_cycles: 0, unsimulated_steps: 0 }
    }

    pub fn note_call(&mut self) {
        self.allowance += ALLOWANCE_PER_CALL;
    }

    /// Returns the cycles of a walk. `simulate` gives those of its first few steps.
    pub fn charge(&mut self, steps: u64, simulate: impl FnOnce(usize) -> u64) -> u64 {
        if steps <= SHORT {
            return simulate(steps as usize);
        }
        let simulated = if self.allowance > 0 { steps.min(MOST_STEPS_OF_ONE) } else { 0 };
        let cycles = simulate(simulated as usize);
        self.allowance -= simulated as i64;
        if self.recent_steps > STEPS_REMEMBERED {
            (self.recent_steps, self.recent_cycles) =
                (self.recent_steps / 2, self.recent_cycles / 2);
        }
        self.recent_steps += simulated;
        self.recent_cycles += cycles;
        self.unsimulated_steps = self.unsimulated_steps.saturating_add(steps - simulated);
        let per_step = self.recent_cycles as f64 / self.recent_steps as f64;
        cycles + ((steps - simulated) as f64 * per_step) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_steps_are_charged_and_few_are_simulated() {
        let (mut walks, mut simulated, mut cycles) = (Walks::new(), 0, 0);
        for _ in 0..100_000 {
            walks.note_call();
            cycles += walks.charge(10_000, |steps| {
                simulated += steps as u64;
                7 * steps as u64
            });
        }
        assert_eq!((cycles, walks.unsimulated_steps + simulated), (7_000_000_000, 1_000_000_000));
        assert!((2_400_000..=2_410_000).contains(&simulated), "{simulated}");
    }
}
