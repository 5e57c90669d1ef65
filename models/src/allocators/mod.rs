//! One file for each model, and `general` for the choice among three of them.

mod bbuddy;
mod buddy;
mod customalloc;
mod general;
mod l4_bitmap;
mod l4_list;
mod mimalloc;
mod osv;
mod osv_llfree;
mod pools;
mod region;
mod slab;
mod slob;
mod slub;
mod tinyalloc;
mod tlsf;
mod ucat;

pub(crate) use self::bbuddy::BinaryBuddy;
pub(crate) use self::buddy::NoCaches;
pub(crate) use self::customalloc::CustoMalloc;
pub(crate) use self::general::General;
pub(crate) use self::l4_bitmap::L4Bitmap;
pub(crate) use self::l4_list::L4List;
pub(crate) use self::mimalloc::Mimalloc;
pub(crate) use self::osv::Osv;
pub(crate) use self::osv_llfree::OsvLlFree;
pub(crate) use self::pools::Pools;
pub(crate) use self::region::Region;
pub(crate) use self::slab::SlabCaches;
pub(crate) use self::slob::Slob;
pub(crate) use self::slub::Slub;
pub(crate) use self::tinyalloc::TinyAlloc;
pub(crate) use self::tlsf::Tlsf;
pub(crate) use self::ucat::UCat;
