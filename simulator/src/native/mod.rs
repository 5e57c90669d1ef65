//! Real allocators, each replayed in a child process that has it preloaded.

mod allocator;
mod built_peers;
mod encoding;
mod launcher;
mod own_accesses;
mod protocol;
mod replayer;
mod residence;
mod schedule;

pub(crate) use allocator::{NativeAllocator, Purged, resident_noise};
pub use built_peers::BuiltPeer;
pub use encoding::{EncodedCall, Lanes};
pub(crate) use launcher::{KNOWN_LIBRARIES, Launcher, Library};
pub use own_accesses::AccessTracer;
pub(crate) use protocol::{BATCH, Mode};
pub(crate) use replayer::Replayer;
pub(crate) use schedule::Schedule;
