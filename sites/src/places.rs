//! Frames as the source has them: one place for each inlined function.

use heapsmith_trace::{CallStacks, Frame, FrameId, Location, StackId};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// A call in the program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// The function is empty if there is no symbol for it.
    #[serde(flatten)]
    pub location: Location,
    /// The path of the executable or library; empty for generated code.
    pub module: String,
    /// An address within the call instruction, as `addr2line` takes it.
    pub offset: u64,
}

impl Place {
    /// The module's file, without its folder.
    pub fn module_name(&self) -> &str {
        self.module.rsplit('/').next().unwrap_or_default()
    }

    /// Its function, or else its module and offset.
    pub fn name(&self) -> String {
        match self.location.function.as_str() {
            "" => format!("{}+{:#x}", self.module_name(), self.offset),
            function => function.to_owned(),
        }
    }
}

/// A line is one place, however often it was inlined; without lines, each instruction is one.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Line(&'a Location),
    Instruction(FrameId, usize),
}

/// Numbers the places of a trace.
pub(crate) struct Places<'a> {
    stacks: &'a CallStacks,
    all: Vec<(Option<&'a Location>, Frame)>,
    /// Innermost first.
    by_frame: Vec<Vec<usize>>,
}

impl<'a> Places<'a> {
    pub fn new(stacks: &'a CallStacks) -> Self {
        let (mut all, mut by_frame, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (id, &frame) in (0..).map(FrameId).zip(stacks.frames()) {
            let locations = stacks.locations(id);
            let number = |depth: usize| {
                let location = locations.get(depth);
                let line = location.filter(|location| location.line > 0);
                let identity = line.map_or(Identity::Instruction(id, depth), Identity::Line);
                *known.entry(identity).or_insert_with(|| {
                    all.push((location, frame));
                    all.len() - 1
                })
            };
            by_frame.push((0..locations.len().max(1)).map(number).collect());
        }
        Self { stacks, all, by_frame }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Innermost first.
    pub fn of(&self, stack: StackId) -> Vec<usize> {
        let frames = self.stacks.frames_of(stack);
        frames.iter().flat_map(|frame| &self.by_frame[frame.0 as usize]).copied().collect()
    }

    /// Empty if it has no name.
    pub fn function(&self, place: usize) -> &'a str {
        self.all[place].0.map_or("", |location| &location.function)
    }

    /// Empty if it is not known.
    pub fn file(&self, place: usize) -> &'a str {
        self.all[place].0.map_or("", |location| &location.file)
    }

    pub fn share_a_module(&self, first: usize, second: usize) -> bool {
        self.all[first].1.module == self.all[second].1.module
    }
}

/// Those of a stack, innermost first, as [`Places::of`] counts them.
pub(crate) fn places_of(stacks: &CallStacks, stack: StackId) -> impl Iterator<Item = Place> {
    stacks.frames_of(stack).into_iter().flat_map(move |id| {
        let (frame, locations) = (stacks.frames()[id.0 as usize], stacks.locations(id));
        (0..locations.len().max(1)).map(move |depth| Place {
            location: locations.get(depth).cloned().unwrap_or_default(),
            module: stacks.modules()[frame.module.0 as usize].path.clone(),
            offset: frame.offset,
        })
    })
}
