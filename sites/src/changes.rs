//! Which sites differ between two traces, which may be of two builds.
//!
//! Lines and addresses move with every edit, so a site is known by its function alone.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Place, Site, Usage};

/// What compilers add to the name of a function's copy or part, and Rust's hashes.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r" \[clone [^\]]*\]|\.(constprop|isra|part|cold|lto_priv|llvm|specialized)\b.*|::h[0-9a-f]{16}$|\[[0-9a-f]{12,16}\]";
    Regex::new(pattern).expect("the pattern is valid")
});

/// One function's figures in one trace, or those of the whole trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Allocations and reallocations.
    pub calls: u64,
    /// The sum of their sizes.
    pub bytes: u64,
    /// Live when the whole heap peaked.
    pub bytes_at_peak: u64,
    /// Never freed.
    pub final_bytes: u64,
}

impl Totals {
    fn add(&mut self, site: &Site) {
        self.calls += site.calls;
        self.bytes = self.bytes.saturating_add(site.bytes);
        self.bytes_at_peak += site.bytes_at_peak;
        self.final_bytes += site.final_bytes;
    }
}

/// A function, or all of them, in both traces.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// That of its largest site, in the second trace if that has it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Place>,
    /// In the first trace.
    pub before: Totals,
    /// In the second.
    pub after: Totals,
}

impl Change {
    /// The larger of the changes at the peak and at the end, and then that in calls.
    fn weight(&self) -> (u64, u64) {
        let Self { before, after, .. } = self;
        let at_peak = before.bytes_at_peak.abs_diff(after.bytes_at_peak);
        (
            at_peak.max(before.final_bytes.abs_diff(after.final_bytes)),
            before.calls.abs_diff(after.calls),
        )
    }

    /// By how many bytes the heap has grown, at its peak or at its end, whichever is more.
    pub fn growth_bytes(&self) -> u64 {
        let Self { before, after, .. } = self;
        let at_peak = after.bytes_at_peak.saturating_sub(before.bytes_at_peak);
        at_peak.max(after.final_bytes.saturating_sub(before.final_bytes))
    }
}

/// Two traces side by side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Changes {
    /// Over all sites.
    pub whole: Change,
    /// Those that differ, the largest change first.
    pub sites: Vec<Change>,
    /// The modules that were rebuilt and have no symbols, so that all their sites count as one.
    pub lumped_modules: Vec<String>,
    /// For each trace: it has calls, and none has a stack. If only one is so, no site is compared.
    pub lacks_stacks: [bool; 2],
}

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Function(String),
    /// In the same build.
    Instruction(&'a str, u64),
    Module(&'a str),
    Unknown,
}

impl Changes {
    /// From the first to the second.
    pub fn between(before: &Usage, after: &Usage) -> Self {
        let (mut whole, mut sites, mut index_of) =
            (Change::default(), Vec::new(), FxHashMap::default());
        for (usage, other, is_after) in [(before, after, false), (after, before, true)] {
            let mut smallest_first = Vec::from_iter(&usage.sites);
            smallest_first.sort_by_key(|site| (site.bytes_at_peak, site.bytes));
            for site in smallest_first {
                let identity = site.stack.first().map_or(Identity::Unknown, |place| {
                    let build = usage.build_id(&place.module);
                    match place.location.function.as_str() {
                        "" if other.has_build(build) => Identity::Instruction(build, place.offset),
                        "" => Identity::Module(place.module_name()),
                        name => Identity::Function(DECORATION.replace_all(name, "").into()),
                    }
                });
                let index = *index_of.entry(identity).or_insert(sites.len());
                sites.resize_with(sites.len().max(index + 1), Change::default);
                sites[index].stack.clone_from(&site.stack);
                for change in [&mut sites[index], &mut whole] {
                    if is_after { &mut change.after } else { &mut change.before }.add(site);
                }
            }
        }
        let lumped = index_of.into_keys().filter_map(|identity| match identity {
            Identity::Module(name) => Some(name.to_owned()),
            _ => None,
        });
        let mut lumped_modules = Vec::from_iter(lumped);
        lumped_modules.sort();
        sites.retain(|site| site.before != site.after);
        sites.sort_by_key(|site| Reverse(site.weight()));
        let lacks_stacks = [before, after].map(|usage| {
            let mut used = usage.sites.iter().filter(|site| site.calls > 0).peekable();
            used.peek().is_some() && used.all(|site| site.stack.is_empty())
        });
        if lacks_stacks[0] != lacks_stacks[1] {
            (sites, lumped_modules) = Default::default();
        }
        Self { whole, sites, lumped_modules, lacks_stacks }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_compilers_copy_of_a_function_is_that_function() {
        for (name, plain) in [
            ("grow.constprop.0.isra.0", "grow"),
            ("Tree::grow(int) [clone .part.0]", "Tree::grow(int)"),
            ("app[3c1a9f0d2b7e4a65]::load", "app::load"),
            ("app::load::h0123456789abcdef", "app::load"),
            ("main.partition", "main.partition"),
        ] {
            assert_eq!(super::DECORATION.replace_all(name, ""), plain);
        }
    }
}
