//! The goals, and what follows from each without a search.

use serde::Deserialize;

/// How to trade time against memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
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
        let mut goals = [Self::Balanced, Self::Speed, Self::Memory].into_iter();
        (goals.find(|goal| goal.name().eq_ignore_ascii_case(&name)))
            .ok_or_else(|| format!("unknown goal {name:?}; choose from balanced, speed and memory"))
    }
}

impl Goal {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// No trace shows what a larger heap would want, so the goal decides.
    pub(crate) fn huge_from_kib(self) -> u32 {
        match self {
            Self::Speed => 2 << 10,
            Self::Balanced => 48 << 10,
            Self::Memory => 256 << 10,
        }
    }

    /// A mapping costs system calls, and gives its memory back at once.
    pub(crate) fn direct_kib(self) -> u32 {
        if self == Self::Speed { 16 << 10 } else { 256 }
    }

    /// The per cent of time that one per cent of memory is worth.
    pub(crate) fn memory_weight(self) -> f64 {
        match self {
            Self::Speed => 0.125,
            Self::Balanced => 4.0,
            Self::Memory => 64.0,
        }
    }
}
