//! Picks out the calls that a component of the program made.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use heapsmith_trace::{CallStacks, FrameId, Location, StackId, Trace};
use wildmatch::WildMatch;

use crate::Symbolizer;

const MODULES_SHOWN: usize = 12;

/// A module, function, source file or `FILE:LINE`, in which `*` and `?` are wildcards. A file can be
/// named without its folders, and a module without its version too.
#[derive(Clone, Debug)]
pub struct Selector(WildMatch);

impl FromStr for Selector {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "a module, function or FILE:LINE must follow `@`");
        Ok(Self(WildMatch::new(text.trim())))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Selector {
    fn matches(&self, name: &str) -> bool {
        !name.is_empty() && self.0.matches(name)
    }

    fn matches_path(&self, path: &str) -> bool {
        self.matches(path)
            || path.match_indices('/').any(|(slash, _)| self.matches(&path[slash + 1..]))
    }

    fn matches_module(&self, path: &str) -> bool {
        let name = file_name(path);
        self.matches_path(path)
            || name.match_indices('.').any(|(dot, _)| self.matches(&name[..dot]))
    }

    fn matches_location(&self, Location { function, file, line, .. }: &Location) -> bool {
        let without_parameters = function.split('(').next().unwrap_or(function);
        self.matches(function)
            || self.matches(without_parameters)
            || self.matches_path(file)
            || (*line > 0 && self.matches_path(&format!("{file}:{line}")))
    }
}

/// A place in the source is more particular than the module that it is in.
fn select_frame(stacks: &CallStacks, frame: FrameId, selectors: &[Selector]) -> Option<usize> {
    let module = &stacks.modules()[stacks.frames()[frame.0 as usize].module.0 as usize].path;
    (stacks.locations(frame).iter())
        .find_map(|location| {
            selectors.iter().position(|selector| selector.matches_location(location))
        })
        .or_else(|| selectors.iter().position(|selector| selector.matches_module(module)))
}

/// For each of the trace's stacks, the selector that matches the innermost of its frames. Fails if
/// one of them would get no stack.
pub fn select_stacks(trace: &Trace, selectors: &[Selector]) -> Result<Vec<Option<usize>>> {
    let (mut stacks, path) = (trace.call_stacks()?, trace.path().display());
    ensure!(!stacks.frames().is_empty(), "{path} has no call stacks to tell components apart by");
    Symbolizer::default().fill_in(&mut stacks);
    let by_frame: Vec<Option<usize>> = (0..stacks.frames().len() as u32)
        .map(|frame| select_frame(&stacks, FrameId(frame), selectors))
        .collect();
    let by_stack: Vec<Option<usize>> = (0..stacks.stack_count() as u32)
        .map(|stack| {
            stacks.frames_of(StackId(stack)).iter().find_map(|frame| by_frame[frame.0 as usize])
        })
        .collect();
    if let Some(idle) = (0..selectors.len()).find(|&index| !by_stack.contains(&Some(index))) {
        let modules: BTreeSet<&str> = stacks
            .frames()
            .iter()
            .map(|frame| file_name(&stacks.modules()[frame.module.0 as usize].path))
            .collect();
        let modules: Vec<&str> =
            modules.into_iter().filter(|name| !name.is_empty()).take(MODULES_SHOWN).collect();
        bail!(
            "`@{}` picks no call in {path}, or only those that another selector gets. Its modules include {}; `heapsmith info` shows functions and lines",
            selectors[idle].0,
            modules.join(", ").escape_debug()
        );
    }
    Ok(by_stack)
}
