//! The general allocators that a special-purpose one can stand on.

use super::{BinaryBuddy, TinyAlloc, Tlsf};
use crate::model::{Model, Placed};
use crate::probe::Probe;
use crate::settings::{GeneralName, Settings};
use crate::{Cause, Footprint};

pub(crate) enum General {
    Tlsf(Box<Tlsf>),
    Bbuddy(Box<BinaryBuddy>),
    Tinyalloc(Box<TinyAlloc>),
}

impl General {
    pub fn new(settings: &Settings, heap_bytes: u64) -> Option<Self> {
        Some(match settings.general {
            GeneralName::Tlsf => Self::Tlsf(Tlsf::new(heap_bytes).into()),
            GeneralName::Bbuddy => Self::Bbuddy(BinaryBuddy::new(heap_bytes).into()),
            GeneralName::Tinyalloc => {
                Self::Tinyalloc(TinyAlloc::new(heap_bytes, settings.blocks)?.into())
            }
        })
    }
}

macro_rules! forward {
    ($general:expr, $model:ident => $call:expr) => {
        match $general {
            General::Tlsf($model) => $call,
            General::Bbuddy($model) => $call,
            General::Tinyalloc($model) => $call,
        }
    };
}

impl Model for General {
    const ALIGNMENT: u64 = 1;

    fn allocate(&mut self, size: u64, probe: &mut impl Probe) -> Result<Placed, Cause> {
        self.allocate_aligned(size, 1, probe)
    }

    fn allocate_aligned(
        &mut self,
        size: u64,
        align: u64,
        probe: &mut impl Probe,
    ) -> Result<Placed, Cause> {
        forward!(self, model => model.place(size, align, probe))
    }

    fn free(&mut self, placed: Placed, probe: &mut impl Probe) {
        forward!(self, model => model.free(placed, probe));
    }

    fn resize(&mut self, placed: Placed, size: u64, probe: &mut impl Probe) -> Option<Placed> {
        forward!(self, model => model.resize(placed, size, probe))
    }

    fn footprint(&self) -> Footprint {
        forward!(self, model => model.footprint())
    }

    fn holds_page(&self, address: u64) -> bool {
        forward!(self, model => model.holds_page(address))
    }

    fn start_up(&self, probe: &mut impl Probe) {
        forward!(self, model => model.start_up(probe));
    }
}
