//! What one trace shows of which program made it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use heapsmith_trace::{CallStacks, FrameId, Module, StackId, Trace};
use rustc_hash::FxHashMap;

use super::Program;
use crate::profile::LARGEST_CLASS;

const KEPT_FUNCTIONS: usize = 32;
const KEPT_SIZES: usize = 32;
const LONGEST_NAME: usize = 100;
/// How the files and the functions start that programs have in common.
const RUNTIME_FILES: [&str; 6] = ["libc.", "libc-", "ld-", "libstdc++", "libc++", "libpthread"];
const RUNTIME_PREFIXES: [&str; 7] =
    ["_", "std::", "core::", "alloc::", "hashbrown::", "uk_", "ukplat_"];
const RUNTIME_FUNCTIONS: &str =
    "main do_main main_thread start_thread new new[] malloc calloc realloc posix_memalign";

/// How many there were of each size. Those above any class count as one size.
pub(super) type Requests = BTreeMap<u32, u64>;

pub(super) struct Sighting {
    pub program: Program,
    pub all_functions: BTreeSet<String>,
    /// Whether any of those are the executable's, which is then not stripped.
    pub has_symbols: bool,
    pub requests: Requests,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn is_executable(module: &Module) -> bool {
    !module.path.is_empty() && !file_name(&module.path).contains(".so")
}

fn module_of(stacks: &CallStacks, frame: FrameId) -> &Module {
    &stacks.modules()[stacks.frames()[frame.0 as usize].module.0 as usize]
}

fn is_runtime(module: &Module) -> bool {
    RUNTIME_FILES.iter().any(|start| file_name(&module.path).starts_with(start))
}

/// Without types and the compiler's suffixes, which a rebuild changes; `None` for the runtime's.
fn lasting_name(function: &str) -> Option<&str> {
    let function = function.rsplit("(anonymous namespace)::").next()?;
    let name = function.split(['(', '<', '.', '@']).next()?.split_whitespace().next_back()?;
    let is_common = RUNTIME_PREFIXES.iter().any(|start| name.starts_with(start))
        || RUNTIME_FUNCTIONS.split(' ').any(|common| common == name);
    (!is_common && name.len() <= LONGEST_NAME).then_some(name)
}

/// Steps of 8 bytes up to 128, and then four to a doubling.
fn band_of(size: u32) -> u32 {
    let step = if size < 128 { 8 } else { 1 << (size.ilog2() - 2) };
    size / step * step
}

fn per_mille_by_size(requests: &Requests) -> Vec<(u32, u16)> {
    let mut bands = BTreeMap::<u32, u64>::new();
    requests.iter().for_each(|(&size, count)| *bands.entry(band_of(size)).or_default() += count);
    let all: u64 = bands.values().sum();
    let shares = bands.into_iter().map(|(band, count)| (band, (1000 * count / all) as u16));
    shares.filter(|&(_, share)| share > 0).collect()
}

/// Each function with the requests that came through it, busiest first, and whether any is the executable's.
fn functions<'a>(stacks: &'a CallStacks, requests_by_stack: &[u64]) -> (Vec<(&'a str, u64)>, bool) {
    let mut requests_by_frame = vec![0; stacks.frames().len()];
    for (stack, &count) in (0..).zip(requests_by_stack).filter(|(_, count)| **count > 0) {
        let frames: BTreeSet<u32> =
            stacks.frames_of(StackId(stack)).iter().map(|it| it.0).collect();
        frames.into_iter().for_each(|frame| requests_by_frame[frame as usize] += count);
    }
    let (mut counts, mut has_symbols) = (BTreeMap::<&str, u64>::new(), false);
    for (frame, count) in (0..).map(FrameId).zip(requests_by_frame) {
        let module = module_of(stacks, frame);
        let places = stacks.locations(frame).iter().filter(|_| count > 0 && !is_runtime(module));
        for name in places.filter_map(|place| lasting_name(&place.function)) {
            *counts.entry(name).or_default() += count;
            has_symbols |= is_executable(module);
        }
    }
    let mut functions: Vec<_> = counts.into_iter().collect();
    functions.sort_by_key(|&(_, count)| Reverse(count));
    (functions, has_symbols)
}

impl Sighting {
    pub fn of(trace: &Trace) -> Result<Self> {
        let stacks = trace.call_stacks()?;
        let (mut requests, mut program) = (FxHashMap::<u32, u64>::default(), Program::default());
        let mut requests_by_stack = vec![0; stacks.stack_count()];
        let mut is_own = vec![None; stacks.stack_count()];
        // A guest's first calls are its kernel's, as are the functions that few calls come through.
        let is_guest = trace.origin().is_guest();
        let note = |sizes: &mut Vec<u32>, size| {
            if sizes.len() < KEPT_SIZES && !is_guest && !sizes.contains(&size) {
                sizes.push(size);
            }
        };
        trace.events().read(usize::MAX, |event| {
            let Some((size, stack)) = event.size_and_stack() else { return };
            let size = size.min(2 * u64::from(LARGEST_CLASS)) as u32;
            *requests.entry(size).or_default() += 1;
            requests_by_stack[stack.0 as usize] += 1;
            note(&mut program.first_sizes, size);
            let caller = || stacks.frames_of(stack).first().map(|&it| module_of(&stacks, it));
            if *is_own[stack.0 as usize]
                .get_or_insert_with(|| caller().is_some_and(|module| !is_runtime(module)))
            {
                note(&mut program.own_first_sizes, size);
            }
        })?;

        let (mut functions, has_symbols) = functions(&stacks, &requests_by_stack);
        functions.retain(|&(_, count)| !is_guest || count > trace.summary().allocations / 100);
        let names = || functions.iter().map(|&(name, _)| name.to_owned());
        let executable = stacks.modules().iter().find(|module| is_executable(module));
        let path = match is_guest {
            true => executable.map(|module| &module.path),
            false => trace.origin().command.first(),
        };
        let requests = requests.into_iter().collect();
        program.name =
            file_name(path.map_or("", String::as_str)).chars().take(LONGEST_NAME).collect();
        program.build_id = executable.map(|module| module.build_id.clone()).unwrap_or_default();
        program.functions = names().take(KEPT_FUNCTIONS).collect();
        program.per_mille_by_size = per_mille_by_size(&requests);
        Ok(Self { program, all_functions: names().collect(), has_symbols, requests })
    }
}

#[cfg(test)]
mod tests {
    use super::lasting_name;

    #[test]
    fn a_name_is_kept_without_what_a_rebuild_changes() {
        for (function, name) in [
            ("grow.constprop.0", Some("grow")),
            (
                "void shop::Cart::add<int>(std::string const&) [clone .isra.0]",
                Some("shop::Cart::add"),
            ),
            ("(anonymous namespace)::parse(char*)", Some("parse")),
            ("void std::vector<Item>::_M_realloc_insert<Item>(Item&&)", None),
            ("<alloc::string::String as core::clone::Clone>::clone", None),
            ("operator new(unsigned long)", None),
            ("main", None),
        ] {
            assert_eq!(lasting_name(function), name);
        }
    }
}
