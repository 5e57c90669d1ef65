//! Guests under QEMU: recording their heap, and finding the least RAM that they run in.

mod boot;
mod decoder;
mod least_ram;
mod pages;
mod qemu;
mod record;
mod stream;

pub use self::least_ram::{GuestCheck, Trial, least_ram};
pub(crate) use self::record::record_guest;
