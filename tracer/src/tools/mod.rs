//! What the access tracers need beyond heapsmith itself. Each piece is built on first use, against
//! what this machine has, and kept in the user's cache.

mod dynamorio;
mod llvm;
mod sources;

pub use dynamorio::DynamoRio;
pub use llvm::{Clang, Language, RECEIPT_VARIABLE};

/// Hears a sentence about a step that takes a while.
pub type Notify<'a> = &'a dyn Fn(&str);
