//! The one form in which a replay in C gets its calls.

use bytemuck::{Pod, Zeroable};
use heapsmith_models::{Call, CallKind};

const MOST_THREADS: u32 = 64;
/// `posix_memalign` refuses less than a pointer's alignment.
const LEAST_ALIGN_LOG2: u8 = 3;

/// `struct call` of [`EncodedCall::DECLARATION`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct EncodedCall {
    size: u64,
    object: u32,
    kind: u8,
    align_log2: u8,
    thread: u8,
    context: u8,
}

impl EncodedCall {
    /// The text of `call.h`.
    pub const DECLARATION: &str = include_str!("../../c/call.h");

    /// The same call, made in one of a design's contexts.
    pub fn in_context(self, context: u8) -> Self {
        Self { context, ..self }
    }
}

impl From<&Call> for EncodedCall {
    fn from(call: &Call) -> Self {
        let is_aligned = call.align_log2 > 0;
        Self {
            // Allocators differ on size 0.
            size: call.size.max(1),
            object: call.object,
            kind: match call.kind {
                CallKind::Malloc if is_aligned => 4,
                CallKind::Malloc => 0,
                CallKind::Free => 1,
                CallKind::Calloc => 2,
                CallKind::Realloc => 3,
            },
            align_log2: if is_aligned { call.align_log2.max(LEAST_ALIGN_LOG2) } else { 0 },
            thread: (call.thread % MOST_THREADS) as u8,
            context: 0,
        }
    }
}
