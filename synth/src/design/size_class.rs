//! A size class and its rules.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::design::spans::{MAX_SPAN_KIB, blocks_in};

/// The usual alignment, and that of the back end.
pub(crate) const STEP: u32 = 16;
/// The largest block that can lie in birth order.
pub(crate) const LARGEST_MIXED: u32 = 512;

/// Requests that share one block size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SizeClass {
    /// The smallest request that it serves.
    pub from: u32,
    /// The largest, and the size of its blocks.
    pub bytes: u32,
    /// Span size while the class is little used.
    pub first_span_kib: u32,
    /// Span size after that.
    pub span_kib: u32,
    /// The most blocks that a thread keeps for itself.
    pub cached_blocks: u16,
    /// Its blocks share spans with those of the other such classes, in the order of their birth.
    #[serde(default)]
    pub birth_order: bool,
}

pub(crate) fn check_classes(classes: &[SizeClass], alignment: u32) -> Result<()> {
    let mut covered = 0;
    for class in classes {
        class
            .check(covered, alignment)
            .with_context(|| format!("the class of {} bytes is unsound", class.bytes))?;
        covered = class.bytes;
    }
    Ok(())
}

impl SizeClass {
    /// As `design.toml` lists them.
    pub(crate) fn table(classes: &[Self]) -> String {
        let mut text = String::from("classes = [\n");
        for Self { from, bytes, first_span_kib, span_kib, cached_blocks, birth_order } in classes {
            let order = if *birth_order { ", birth_order = true" } else { "" };
            let _ = writeln!(
                text,
                "  {{ from = {from:6}, bytes = {bytes:6}, first_span_kib = {first_span_kib:3}, \
                 span_kib = {span_kib:3}, cached_blocks = {cached_blocks:4}{order} }},"
            );
        }
        text + "]\n"
    }

    /// Whether it could lie in birth order.
    pub(crate) fn can_mix(&self) -> bool {
        self.bytes <= LARGEST_MIXED && self.bytes.is_multiple_of(STEP)
    }

    fn check(&self, previous_bytes: u32, step: u32) -> Result<()> {
        ensure!(self.bytes.is_multiple_of(step), "`bytes` must be a multiple of {step}");
        ensure!(self.from % step == 1, "`from` must be one more than a multiple of {step}");
        ensure!(self.from <= self.bytes, "`from` must not be above `bytes`");
        ensure!(
            self.bytes.is_multiple_of(STEP) || self.bytes - self.from < 8,
            "it serves a multiple of {STEP}, which must be aligned to {STEP}, so `bytes` must be one too"
        );
        ensure!(
            self.from > previous_bytes,
            "`from` must be above the {previous_bytes} bytes of the class before it"
        );
        ensure!(
            !self.birth_order || self.can_mix(),
            "for `birth_order`, `bytes` must be a multiple of {STEP} and at most {LARGEST_MIXED}"
        );
        for (key, kib) in [("first_span_kib", self.first_span_kib), ("span_kib", self.span_kib)] {
            ensure!(kib <= MAX_SPAN_KIB, "`{key}` must be at most {MAX_SPAN_KIB}");
            ensure!(
                blocks_in(kib, self.bytes) > 0,
                "`{key}` is too small for a block and the span's 48 bytes"
            );
        }
        Ok(())
    }
}
