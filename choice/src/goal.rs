//! The goals, and the weight that each gives to memory.

use serde::Deserialize;

/// A replay times only the allocator's calls. They are taken to be this share of the program's time.
const ALLOCATOR_SHARE_OF_TIME: f64 = 0.25;

/// With balance as the goal, memory that no peer saves either is cheap. Above the smallest peer's it
/// is worth as much as time, and far above that it is dear.
const WEIGHT_BELOW_PEERS: f64 = 0.1;
const WEIGHT_FAR_ABOVE_PEERS: f64 = 3.0;
const FAR_ABOVE: f64 = 0.06;

/// The one figure by which memory is judged: a per cent of the peak counts as much as one of the mean.
pub fn weighed_bytes(peak: f64, mean: f64) -> f64 {
    (peak * mean).sqrt()
}

/// How to trade time against memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Goal {
    /// As fast as can be at little cost in memory.
    #[default]
    Balanced,
    /// Memory counts for little.
    Speed,
    /// Time counts for little.
    Memory,
}

impl TryFrom<String> for Goal {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let mut goals = Self::ALL.into_iter();
        (goals.find(|goal| goal.name().eq_ignore_ascii_case(&name)))
            .ok_or_else(|| format!("unknown goal {name:?}; choose from balanced, speed and memory"))
    }
}

impl Goal {
    /// The default first.
    pub const ALL: [Self; 3] = [Self::Balanced, Self::Speed, Self::Memory];

    /// As `--goal` and `design.toml` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Balanced => "balanced",
            Self::Speed => "speed",
            Self::Memory => "memory",
        }
    }

    /// The per cent of a program's time that one per cent of its memory is worth.
    fn memory_weight(self) -> f64 {
        match self {
            Self::Speed => 1.0 / 32.0,
            Self::Balanced => 1.0,
            Self::Memory => 16.0,
        }
    }

    /// The cost of a whole run, from the logarithms of its time and its memory. Lower is better.
    /// The weights add up to 1, so a run that is 1 % better in both costs 0.01 less.
    pub fn cost(self, log_time: f64, log_memory: f64) -> f64 {
        (log_time + self.memory_weight() * log_memory) / (1.0 + self.memory_weight())
    }

    /// What memory counts as in [`cost`](Self::cost), from the logarithm of its ratio to the smallest peer's.
    pub fn weigh_beside_peers(self, over: f64) -> f64 {
        match self {
            Self::Balanced if over < 0.0 => WEIGHT_BELOW_PEERS * over,
            Self::Balanced if over > FAR_ABOVE => {
                FAR_ABOVE + WEIGHT_FAR_ABOVE_PEERS * (over - FAR_ABOVE)
            }
            _ => over,
        }
    }

    /// The same trade for a replay, in units of the logarithm of the time per call.
    pub fn cost_in_replay(self, log_call_time: f64, log_memory: f64) -> f64 {
        log_call_time + self.memory_weight() / ALLOCATOR_SHARE_OF_TIME * log_memory
    }
}
