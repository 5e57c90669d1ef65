//! How far a guest came, and so whether its trace shows its program.

use heapsmith_trace::{LEAST_CALLS, Miss};

/// As `enum heapsmith_stage` in `guest/heapsmith_guest.h`.
#[derive(Clone, Copy, Default, strum::FromRepr)]
pub(super) enum Stage {
    Booting,
    /// A guest that names no stage is all program.
    #[default]
    Program,
    Loader,
}

/// The latest stage, and the calls that came before it.
#[derive(Default)]
pub(super) struct Boot {
    pub stage: Stage,
    pub earlier_calls: u64,
}

impl Boot {
    pub fn miss(&self, all_calls: u64) -> Option<Miss> {
        match self.stage {
            Stage::Booting => Some(Miss::NeverStarted),
            Stage::Loader => Some(Miss::OnlyLoader),
            Stage::Program => {
                (all_calls - self.earlier_calls < LEAST_CALLS).then_some(Miss::OnlyBoot)
            }
        }
    }
}
