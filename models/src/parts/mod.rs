//! What models are composed of.

pub(crate) mod address_space;
pub(crate) mod arena;
pub(crate) mod buddy;
pub(crate) mod chunks;
pub(crate) mod extents;
pub(crate) mod ifmalloc;
pub(crate) mod kmalloc;
pub(crate) mod linux_pages;
pub(crate) mod list;
pub(crate) mod llfree;
pub(crate) mod osv_pools;
pub(crate) mod page_pools;
pub(crate) mod page_ranges;
pub(crate) mod paging;
pub(crate) mod slab_classes;
pub(crate) mod slots;
pub(crate) mod sparse;
