//! Groups: further sets of classes, which some callers get in place of the usual ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::size_class::SizeClass;
use super::unwind::Unwind;

pub(crate) const MAX_CONTEXTS: usize = 255;
/// A word holds this many marks.
pub(crate) const MAX_CALLS: usize = 6;

/// Objects that have spans of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Group {
    /// Why they are together.
    pub name: String,
    /// They go on huge pages, or without an operating system into fast memory.
    #[serde(default)]
    pub hot: bool,
    /// What the simulator expects of it. It does not affect the C.
    #[serde(default)]
    pub saves: Savings,
    /// In ascending order. A context that none of them covers keeps its usual class.
    #[serde(default)]
    pub classes: Vec<SizeClass>,
    /// Who gets them.
    pub contexts: Vec<Context>,
}

/// In a run like the one that was held out, beside the groups before it. A loss is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Savings {
    /// In the first-level data cache.
    pub l1d_misses: i64,
    /// In the first-level data TLB, if every access was simulated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dtlb_misses: Option<i64>,
    /// Of memory.
    pub peak_bytes: i64,
}

/// Requests of one usual class that come through certain calls. The longest match wins.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Context {
    /// The `bytes` of that class; 0 for the sizes that have none.
    pub bytes: u32,
    /// As many as the traces had. The most frequent contexts are tested for first.
    #[serde(default)]
    pub allocations: u64,
    /// From the allocator's caller outwards.
    #[serde(default)]
    pub calls: Vec<Caller>,
}

/// A call in the program. It is known by its module and offset if it has them, and else by its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Caller {
    /// The one that makes the call.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub function: String,
    /// Without its folders.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// In that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// One of the design's `modules`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub module: String,
    /// Of the call's last byte in that module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    /// How to get to the next call on the stack.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) unwind: String,
}

impl Caller {
    /// Equal for the same call. A template's instances differ in their function, but get one mark.
    pub(crate) fn key(&self) -> (&str, Option<u32>) {
        match self.offset {
            Some(_) => (&self.module, self.offset),
            None => (&self.file, self.line),
        }
    }

    pub(crate) fn unwind(&self, modules: &BTreeMap<String, String>) -> Option<Unwind> {
        Unwind::unseal(&self.unwind, modules.get(&self.module)?, self.offset?)
    }
}

impl Group {
    /// Which of its classes stands in for a usual one.
    pub(crate) fn class_for(&self, usual: &SizeClass) -> Option<usize> {
        self.classes.iter().position(|own| own.from <= usual.from && own.bytes >= usual.bytes)
    }
}
