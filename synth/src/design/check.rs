//! The rules that a design must keep for its C to be sound.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};

use super::group::{Caller, Context, Group, MAX_CALLS};
use super::size_class::{STEP, check_classes};
use super::{Design, LARGE_KIB, MAX_ARENAS, MAX_CLASSES, MAX_POLICY_KIB};
use crate::Target;
use crate::emit::rows::Rows;

const DIRECT_KIB: std::ops::RangeInclusive<u32> = 256..=16 * 1024;
const MAX_MODULES: usize = 128;

impl Design {
    /// Fails, naming the rule, if the C would not be sound with these values.
    pub fn check(&self) -> Result<()> {
        let limits = [
            ("direct_kib", self.direct_kib, DIRECT_KIB),
            ("retained_kib", self.retained_kib, 0..=MAX_POLICY_KIB),
            ("decay_ms", self.decay_ms, 10..=3_600_000),
            ("scavenge_kib", self.scavenge_kib, 0..=MAX_POLICY_KIB),
            ("arenas", self.arenas, 1..=MAX_ARENAS),
            ("huge_after_kib", self.huge_after_kib, 0..=MAX_POLICY_KIB),
            ("huge_below_kib", self.huge_below_kib, 0..=MAX_POLICY_KIB),
            ("huge_from_kib", self.huge_from_kib, 0..=MAX_POLICY_KIB),
            ("populated_kib", self.populated_kib, 0..=2048),
            ("realloc_room_sixteenths", self.realloc_room_sixteenths, 0..=8),
        ];
        ensure!(
            [8, STEP].contains(&self.alignment),
            "alignment is {}, and must be 8 or 16",
            self.alignment
        );
        for (key, value, range) in limits {
            ensure!(
                range.contains(&value),
                "{key} is {value}, and must be from {} to {}",
                range.start(),
                range.end()
            );
        }
        for kib in self.dense_kib.iter().chain(&self.sparse_kib) {
            ensure!(
                kib.is_power_of_two() && LARGE_KIB.contains(kib),
                "dense_kib and sparse_kib take powers of two from {} to {}, and not {kib}",
                LARGE_KIB.start(),
                LARGE_KIB.end()
            );
            ensure!(
                !(self.dense_kib.contains(kib) && self.sparse_kib.contains(kib)),
                "{kib} is in both dense_kib and sparse_kib"
            );
        }
        ensure!(
            (1..=MAX_CLASSES).contains(&self.classes.len()),
            "it must have from 1 to {MAX_CLASSES} classes"
        );
        check_classes(&self.classes, self.alignment)?;
        check_groups(self)
    }
}

/// The rules that hold for every target.
fn check_groups(design: &Design) -> Result<()> {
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
    Rows::of(design, Target::Linux).map(drop)
}

impl Group {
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

impl Caller {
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
