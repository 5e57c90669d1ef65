//! Guests under QEMU: recording their heap, checking and timing a run, and finding their least RAM.

mod beacon;
mod boot;
mod check;
mod console;
mod decoder;
mod image;
mod least_ram;
mod monitor;
mod pages;
mod qemu;
mod record;
mod run;
mod stream;

pub use self::check::{GuestCheck, GuestRun};
pub use self::image::GuestImage;
pub use self::least_ram::{Precision, Trial, least_ram};
pub use self::monitor::Clock;
pub(crate) use self::record::record_guest;
pub use self::run::GuestFailure;
