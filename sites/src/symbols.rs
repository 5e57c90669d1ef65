//! Names frames from the symbols and debug information of the files on this machine.

use std::collections::BTreeMap;
use std::path::Path;

use blazesym::helper::read_elf_build_id;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym};
use heapsmith_trace::{CallStacks, FrameId, Location, Module};

/// Keeps what it has read of each file, so one should serve many traces.
#[derive(Default)]
pub struct Symbolizer {
    files: blazesym::symbolize::Symbolizer,
    skips_debug_information: bool,
}

impl Symbolizer {
    /// One that reads only symbol tables, which takes far less memory.
    pub fn without_lines() -> Self {
        Self { skips_debug_information: true, ..Self::default() }
    }

    /// The file at `path`, with its build id if it has one.
    pub fn module_at(path: &Path) -> Module {
        let build_id = read_elf_build_id(&path).ok().flatten().unwrap_or_default();
        Module::new(&path.to_string_lossy(), &hex::encode(build_id))
    }

    /// Locations for the frames that have none, in a trace that has just been recorded.
    pub fn locate(&self, stacks: &CallStacks) -> Vec<(FrameId, Vec<Location>)> {
        self.locate_where(stacks, |_, locations| locations.is_empty())
    }

    /// Adds what the files can tell now, as after debug packages have been installed. Only a build
    /// id shows that a file is still the one that ran.
    pub fn fill_in(&self, stacks: &mut CallStacks) {
        let lacks_line = |module: &Module, locations: &[Location]| {
            !module.build_id.is_empty() && locations.iter().all(|location| location.line == 0)
        };
        for (frame, locations) in self.locate_where(stacks, lacks_line) {
            stacks.set_locations(frame, locations);
        }
    }

    fn locate_where(
        &self,
        stacks: &CallStacks,
        wanted: impl Fn(&Module, &[Location]) -> bool,
    ) -> Vec<(FrameId, Vec<Location>)> {
        let mut by_module: BTreeMap<usize, (Vec<FrameId>, Vec<u64>)> = BTreeMap::new();
        for (id, frame) in (0..).map(FrameId).zip(stacks.frames()) {
            let module = frame.module.0 as usize;
            if wanted(&stacks.modules()[module], stacks.locations(id)) {
                by_module.entry(module).or_default().extend([(id, frame.offset)]);
            }
        }
        let mut found = Vec::new();
        for (module, (frames, offsets)) in by_module {
            let module = &stacks.modules()[module];
            if is_on_disk(module) {
                let mut file = Elf::new(&module.path);
                file.debug_syms = !self.skips_debug_information;
                let source = Source::Elf(file);
                let symbols =
                    self.files.symbolize(&source, Input::VirtOffset(&offsets)).unwrap_or_default();
                let named = frames.into_iter().zip(&symbols);
                found.extend(
                    named.filter_map(|(frame, symbol)| Some((frame, locations(symbol.as_sym()?)))),
                );
            }
        }
        found
    }
}

fn is_on_disk(module: &Module) -> bool {
    let path = Path::new(&module.path);
    path.is_file()
        && read_elf_build_id(&path)
            .is_ok_and(|id| hex::encode(id.unwrap_or_default()) == module.build_id)
}

fn locations(symbol: &Sym) -> Vec<Location> {
    let location = |function: &str, code: Option<&CodeInfo>| match code {
        Some(code) => {
            Location::new(function, &code.to_path().to_string_lossy(), code.line.unwrap_or(0))
        }
        None => Location::new(function, "", 0),
    };
    let inlined = symbol
        .inlined
        .iter()
        .rev()
        .map(|inlined| location(&inlined.name, inlined.code_info.as_ref()));
    inlined.chain([location(&symbol.name, symbol.code_info.as_deref())]).collect()
}
