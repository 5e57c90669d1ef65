//! Finds out whose heap a program really runs on. The loader ignores a preload that fails, a wrapper
//! may drop it, and a program's own `malloc` comes before it. Even where a preload gets `malloc`, the
//! program may reach another allocator by another name.

use std::path::{Path, PathBuf};

use heapsmith_sites::{Allocator, Binary, BuiltIn};

use crate::probe::Sighting;

const NEW: &str = "_Znwm";

pub(crate) enum Provider {
    /// The file that has the `malloc` in use.
    File(PathBuf),
    /// An allocator that is compiled into this file, and that no preload displaces.
    BuiltIn(PathBuf, Allocator),
    /// This function of the program's stays with the allocator in this library, though `malloc` is
    /// another's.
    Linked(PathBuf, String),
    /// The probe did not get into this program, or into any.
    Unreached(Option<PathBuf>),
}

/// The others usually manage a pool beside the heap, as in libffi or a graphics driver.
fn serves_whole_heaps(allocator: Allocator) -> bool {
    !matches!(allocator, Allocator::Dlmalloc | Allocator::Tlsf | Allocator::Unknown)
}

/// A file of the process.
struct Module<'a> {
    path: &'a Path,
    binary: Binary,
    built_in: Option<BuiltIn>,
    is_program: bool,
}

impl<'a> Module<'a> {
    fn open(path: &'a Path, is_program: bool) -> Option<Self> {
        let binary = Binary::open(path)?;
        Some(Self { path, built_in: binary.built_in(), binary, is_program })
    }

    /// A library that exports `malloc` gives way to a preload.
    fn own_heap(&self) -> Option<Allocator> {
        let stays = |it: &BuiltIn| self.is_program || !it.replaces_malloc;
        self.built_in.filter(stays).map(|it| it.allocator).filter(|&it| serves_whole_heaps(it))
    }

    /// An allocator may bring the C++ runtime into a C program, so neither of those counts.
    fn calls(&self, function: &str) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let is_runtime = name.starts_with("libstdc++") || name.starts_with("libc++");
        if is_runtime || !self.is_program && self.built_in.is_some() {
            return false;
        }
        self.binary.imports(|import| match function {
            NEW => ["_Znw", "_Zna", "_ZNSt"].iter().any(|start| import.starts_with(start)),
            _ => {
                import.starts_with(function.trim_end_matches("malloc"))
                    && ["alloc", "new"].iter().any(|verb| import.contains(verb))
            }
        })
    }
}

impl Provider {
    pub fn of(seen: &Sighting) -> Self {
        let program = seen.program.iter().filter_map(|path| Module::open(path, true));
        let libraries = seen.libraries.iter().filter_map(|path| Module::open(path, false));
        let modules: Vec<Module> = program.chain(libraries).collect();
        if let Some((path, allocator)) =
            modules.iter().find_map(|it| Some((it.path, it.own_heap()?)))
        {
            return Self::BuiltIn(path.to_owned(), allocator);
        }
        let Some(malloc) = seen.functions.get("malloc") else {
            return Self::Unreached(seen.program.clone());
        };
        let is_allocator = |file: &Path| {
            let mut libraries = modules.iter().filter(|it| !it.is_program && it.built_in.is_some());
            libraries.any(|it| it.path == file)
        };
        let bypass = seen.functions.iter().find(|&(function, file)| {
            file != malloc && is_allocator(file) && modules.iter().any(|it| it.calls(function))
        });
        match bypass {
            Some((function, file)) => Self::Linked(file.clone(), function.clone()),
            None => Self::File(malloc.clone()),
        }
    }

    /// The file that has the heap.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(file) | Self::BuiltIn(file, _) | Self::Linked(file, _) => Some(file),
            Self::Unreached(_) => None,
        }
    }

    /// For a heap that is no library's.
    pub fn name(&self) -> Option<String> {
        let Self::BuiltIn(_, allocator) = self else { return None };
        Some(format!("built-in {}", allocator.name()))
    }

    /// Why a preloaded library did not take its place.
    pub fn why_not_replaced(&self) -> String {
        let reason = match self {
            Self::File(file) => format!("malloc is that of {}", file.display()),
            Self::BuiltIn(file, allocator) => format!(
                "{} has its own {} built in; compare on a build without it",
                file.display(),
                allocator.name()
            ),
            Self::Linked(file, function) => format!(
                "{} stays with {}",
                if function == NEW { "C++ new" } else { function },
                file.display()
            ),
            Self::Unreached(program) => format!(
                "{} is static, or was started without LD_PRELOAD or as another user",
                program.as_ref().map_or("the program".into(), |path| path.display().to_string())
            ),
        };
        format!("it did not take over: {reason}")
    }
}
