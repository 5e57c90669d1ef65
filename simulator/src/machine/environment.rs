//! What the operating system charges; `docs/reference/machines.md` has the sources.

use serde::Deserialize;
use strum::VariantNames;

#[derive(Clone, Copy, Debug, Default, Deserialize, strum::EnumString, VariantNames)]
#[serde(try_from = "String")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub(super) enum Environment {
    #[default]
    Linux,
    LinuxPti,
    Unikraft,
    Osv,
    Ukl,
}

/// In cycles.
pub(crate) struct Costs {
    pub system_call: u32,
    /// For 4 KiB. Absent if all memory is mapped from the start.
    pub page_fault: Option<u32>,
}

impl Environment {
    pub fn names() -> String {
        Self::VARIANTS.join(", ")
    }

    pub fn costs(self) -> Costs {
        const FUNCTION_CALL: u32 = 6;
        const SYSTEM_CALL: u32 = 202;
        const ISOLATED_SYSTEM_CALL: u32 = 665;
        const FAULT: u32 = 3000;
        let (system_call, page_fault) = match self {
            Self::Linux => (SYSTEM_CALL, Some(FAULT)),
            Self::LinuxPti => {
                (ISOLATED_SYSTEM_CALL, Some(FAULT + ISOLATED_SYSTEM_CALL - SYSTEM_CALL))
            }
            Self::Unikraft => (FUNCTION_CALL, None),
            Self::Osv => (FUNCTION_CALL, Some(FAULT - SYSTEM_CALL)),
            Self::Ukl => (SYSTEM_CALL * 17 / 100, Some(FAULT * 875 / 1000)),
        };
        Costs { system_call, page_fault }
    }
}

impl TryFrom<String> for Environment {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|_| format!("unknown environment; choose from {}", Self::names()))
    }
}
