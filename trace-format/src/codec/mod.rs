//! Events as bytes: each is a varint of `operand << 4 | opcode`, some with further varints.

mod decoder;
mod encoder;

pub(crate) use decoder::Decoder;
pub(crate) use encoder::Encoder;

use crate::ledger::Violation;

const OPCODE_BITS: u32 = 4;
const MALLOC: u64 = 0;
const CALLOC: u64 = 1;
const ALIGNED: u64 = 2;
const REALLOC: u64 = 3;
const FREE: u64 = 4;
const THREAD: u64 = 5;
const STACK: u64 = 6;
/// Its operand says which of the following it is.
const MAPPING: u64 = 7;
const TIME: u64 = 8;
const THREAD_END: u64 = 9;

const MAP: u64 = 0;
const RESERVE: u64 = 1;
const SPLIT: u64 = 2;
const REMAP: u64 = 3;
const UNMAP: u64 = 4;

pub(crate) const UNDEFINED_STACK: Violation = "an event names a stack that is not defined";
const UNKNOWN_OPCODE: Violation = "an event has an unknown opcode";

/// Young objects are named by age, which repeats when the program loops and so compresses well.
const YOUNG_OBJECTS: u64 = 1024;
