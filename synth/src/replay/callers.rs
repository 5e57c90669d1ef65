//! A trace's stacks as far as an allocator can see them.

use std::collections::BTreeMap;

use anyhow::Result;
use heapsmith_sites::{Symbolizer, UnwindTables};
use heapsmith_trace::{CallStacks, FrameId, Module, StackId, Trace};
use rustc_hash::FxHashSet;

use crate::design::unwind::Unwind;
use crate::{Caller, Design};

/// Templates make names of any length, and a design is limited.
const LONGEST_NAME: usize = 300;

/// How an allocator tells its callers apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Identity {
    /// By return addresses, in the very binaries that were traced.
    Addresses,
    /// By the marks that `heapsmith cc --marks` puts on calls.
    Marks,
}

pub(crate) struct Callers {
    stacks: CallStacks,
    /// By frame, the innermost first: those that the allocator can see. With marks, a frame has one
    /// for each function that is inlined there.
    calls: Vec<Vec<Caller>>,
}

fn file_name(path: &str) -> String {
    printable(path.rsplit('/').next().unwrap_or(path))
}

fn printable(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control()).take(LONGEST_NAME).collect()
}

/// These are not rebuilt with the program, even if their debug information is installed. A toolchain
/// outside the system's folders, such as conda's, brings runtimes of its own.
fn is_system_library(path: &str) -> bool {
    let folders = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];
    let runtimes = [
        "libc.so",
        "libstdc++.so",
        "libc++.so",
        "libc++abi.so",
        "libgcc_s.so",
        "libgomp.so",
        "libomp.so",
        "ld-linux",
    ];
    folders.iter().any(|folder| path.starts_with(folder))
        || runtimes.iter().any(|name| file_name(path).starts_with(name))
}

/// A tracer that only watches `malloc` sees the C++ runtime's `new`, whose place the allocator takes.
fn is_displaced(module: &Module, function: &str) -> bool {
    ["libstdc++.so", "libc++"].iter().any(|name| file_name(&module.path).starts_with(name))
        && ["operator new(unsigned long)", "operator new[](unsigned long)"].contains(&function)
}

impl Callers {
    pub fn read(trace: &Trace, identity: Identity) -> Result<Self> {
        let mut stacks = trace.call_stacks()?;
        Symbolizer::default().fill_in(&mut stacks);
        let calls_of = |(id, frame): (u32, &heapsmith_trace::Frame)| {
            let module = &stacks.modules()[frame.module.0 as usize];
            let mut places = stacks.locations(FrameId(id)).iter().map(|location| Caller {
                function: printable(&location.function),
                file: file_name(&location.file),
                line: (location.line > 0).then_some(location.line),
                ..Caller::default()
            });
            if identity == Identity::Marks {
                let can_be_marked = |place: &Caller| {
                    place.line.is_some() && !place.function.is_empty() && !place.file.is_empty()
                };
                return places
                    .filter(|it| can_be_marked(it) && !is_system_library(&module.path))
                    .collect();
            }
            let call = Caller {
                module: file_name(&module.path),
                offset: Some(frame.offset.min(u32::MAX.into()) as u32),
                ..places.next_back().unwrap_or_default()
            };
            if is_displaced(module, &call.function) { Vec::new() } else { vec![call] }
        };
        let calls = (0..).zip(stacks.frames()).map(calls_of).collect();
        Ok(Self { stacks, calls })
    }

    /// Templates are inlined many deep, and would use up a context's few calls.
    pub fn without_the_always_inlined(mut self) -> Self {
        let outermost: Vec<Caller> =
            self.calls.iter().filter_map(|calls| calls.last().cloned()).collect();
        let kept: FxHashSet<_> = outermost.iter().map(Caller::key).collect();
        self.calls.iter_mut().for_each(|calls| calls.retain(|call| kept.contains(&call.key())));
        self
    }

    fn module_of(&self, frame: usize) -> &Module {
        &self.stacks.modules()[self.stacks.frames()[frame].module.0 as usize]
    }

    /// Gives each call the name that the design has for its build id, or none.
    pub fn named_as_in(mut self, design: &Design) -> Self {
        for frame in (0..self.calls.len()).filter(|_| !design.modules.is_empty()) {
            let id = &self.module_of(frame).build_id;
            let name = design.modules.iter().find(|(_, known)| known.eq_ignore_ascii_case(id));
            self.calls[frame]
                .iter_mut()
                .for_each(|call| call.module = name.map(|it| it.0.clone()).unwrap_or_default());
        }
        self
    }

    /// A trace lists only the modules that its stacks pass through, so a missing one shows nothing.
    pub fn has_other_build_than(&self, design: &Design) -> bool {
        let modules = self.stacks.modules();
        design.modules.iter().any(|(name, id)| {
            modules.iter().any(|module| file_name(&module.path) == *name)
                && !modules.iter().any(|module| module.build_id.eq_ignore_ascii_case(id))
        })
    }

    /// For return addresses: adds the rules from the files on this machine, and their build ids to
    /// `modules`. A call in any other file is left with no module.
    pub fn with_unwind_rules(mut self, modules: &mut BTreeMap<String, String>) -> Self {
        let tables = UnwindTables::read(self.stacks.modules());
        for (index, &frame) in self.stacks.frames().iter().enumerate() {
            let id = &self.stacks.modules()[frame.module.0 as usize].build_id;
            let [call @ Caller { offset: Some(_), .. }] = &mut self.calls[index][..] else {
                continue;
            };
            let is_usable = tables.covers(frame) && frame.offset < u32::MAX.into();
            if is_usable && modules.entry(call.module.clone()).or_insert_with(|| id.clone()) == id {
                let rule = tables.rule(frame).map(Unwind::from);
                call.unwind =
                    rule.map(|rule| rule.seal(id, frame.offset as u32)).unwrap_or_default();
            } else {
                call.module.clear();
            }
        }
        self
    }

    /// Innermost first.
    pub fn of(&self, stack: StackId) -> impl Iterator<Item = &Caller> {
        let known =
            ((stack.0 as usize) < self.stacks.stack_count()).then(|| self.stacks.frames_of(stack));
        known.into_iter().flatten().flat_map(|FrameId(frame)| &self.calls[frame as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_gets_no_marks_wherever_it_is_installed() {
        let paths = ["/opt/conda/lib/libstdc++.so.6", "/usr/lib/libz.so.1", "/opt/app/libcache.so"];
        assert_eq!(paths.map(is_system_library), [true, true, false]);
    }
}
