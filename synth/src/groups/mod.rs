//! Groups: further sets of classes, which some callers get in place of the usual ones.

mod tables;
mod text;
mod tree;
mod unwind;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

pub(crate) use self::tables::{marks_file, tables};
pub(crate) use self::text::{inline, to_toml};
pub(crate) use self::tree::Tree;
pub(crate) use self::unwind::Unwind;
use crate::size_class::check_classes;
use crate::{Design, SizeClass};

pub(crate) const MAX_CONTEXTS: usize = 255;
/// A word holds this many marks.
pub(crate) const MAX_CALLS: usize = 6;
const MAX_MODULES: usize = 128;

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

    fn check(&self, modules: &BTreeMap<String, String>, is_outermost: bool) -> Result<()> {
        if modules.is_empty() {
            ensure!(
                self.offset.is_none(),
                "a call has an `offset`, but the design has no `modules`"
            );
            let is_plain = |text: &str| !text.is_empty() && !text.contains(char::is_control);
            ensure!(
                is_plain(&self.function) && is_plain(&self.file) && self.line.is_some(),
                "each call needs a `function` and a `file` without control characters, and a `line`"
            );
            return Ok(());
        }
        ensure!(
            modules.contains_key(&self.module) && self.offset.is_some(),
            "each call needs an `offset`, and a `module` that is among the design's `modules`"
        );
        ensure!(
            is_outermost || self.unwind(modules).is_some(),
            "a call's `unwind` is missing, or was not made for that offset and build id; with a wrong one the allocator would read outside the stack"
        );
        Ok(())
    }
}

impl Group {
    /// Which of its classes stands in for a usual one.
    pub(crate) fn class_for(&self, usual: &SizeClass) -> Option<usize> {
        self.classes.iter().position(|own| own.from <= usual.from && own.bytes >= usual.bytes)
    }

    fn check(&self, design: &Design) -> Result<()> {
        check_classes(&self.classes, design.alignment)?;
        for Context { bytes, calls, .. } in &self.contexts {
            ensure!(
                *bytes == 0 || design.classes.iter().any(|class| class.bytes == *bytes),
                "a context has `bytes = {bytes}`, and the design has no such class"
            );
            ensure!(calls.len() <= MAX_CALLS, "a context can have at most {MAX_CALLS} calls");
            for (count, call) in (1..).zip(calls) {
                call.check(&design.modules, count == calls.len())?;
            }
        }
        Ok(())
    }
}

impl Design {
    /// Whether the program must be built with `heapsmith cc --marks` for all its groups to apply.
    pub fn has_marks(&self) -> bool {
        let mut contexts = self.groups.iter().flat_map(|group| &group.contexts);
        self.modules.is_empty() && contexts.any(|context| !context.calls.is_empty())
    }
}

/// The rules that hold for every target.
pub(crate) fn check(design: &Design) -> Result<()> {
    ensure!(design.modules.len() <= MAX_MODULES, "it can have at most {MAX_MODULES} modules");
    for (name, id) in &design.modules {
        ensure!(
            !id.is_empty() && id.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "the build id of the module {name:?} must be in hexadecimal"
        );
    }
    for group in &design.groups {
        group.check(design).with_context(|| format!("the group {:?} is unsound", group.name))?;
    }
    Tree::of(design, 0, false).map(drop)
}
