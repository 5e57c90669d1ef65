//! The [`Allocator`] interface, and models of allocators that cannot be loaded into a process.
//!
//! A model runs the real algorithm over an imaginary heap: it chooses real addresses and tells
//! an [`Observer`] each piece of metadata that the real code would touch.
//!
//! ```
//! use heapsmith_models::{Call, CallKind, ModelSpec};
//!
//! let mut bbuddy = "bbuddy:heap=64MiB".parse::<ModelSpec>()?.build();
//! bbuddy.serve(&[Call::new(CallKind::Malloc, 0, 24)], None).expect("there is room");
//! assert_eq!(bbuddy.live_blocks().next().map(|block| block.bytes), Some(4096));
//! # Ok::<(), heapsmith_models::SpecError>(())
//! ```

mod allocator;
mod allocators;
mod catalogue;
mod components;
mod model;
mod modelled;
mod parts;
mod probe;
mod profile;
mod settings;
mod spec;
mod suggestion;
mod table;

pub use allocator::{
    Allocator, Backing, Block, Call, CallKind, Cause, Footprint, MappingCall, Observer, Stop,
};
pub use catalogue::{MODELS, ModelInfo, Parameter};
pub use components::{MOST_COMPONENT_HEAP_BYTES, MOST_COMPONENTS, Routes, assemble};
pub use model::HEAP_BASE;
pub use profile::Profile;
pub use settings::HEAP_BYTES;
pub use spec::{ModelSpec, SpecError, model_names};
pub use suggestion::suggestion;
pub use table::slot_of;
