//! Reads a program or library to tell which allocator is compiled into it.

use std::fs::File;
use std::path::Path;

use memchr::memmem;
use memmap2::Mmap;
use object::elf::DT_NEEDED;
use object::read::elf::{Dyn, ElfFile64, ElfSymbol64, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind};

type Elf<'a> = ElfFile64<'a, Endianness>;

/// An allocator that is often compiled into a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Allocator {
    /// One that heapsmith generated.
    Generated,
    Jemalloc,
    Mimalloc,
    Tcmalloc,
    Snmalloc,
    Rpmalloc,
    Dlmalloc,
    Tlsf,
    /// Any other that is called `malloc`.
    Unknown,
}

/// Their entry points. The generated allocator has a note instead, and may have the others' names.
const FUNCTIONS: [(&str, Allocator); 11] = [
    ("je_malloc", Allocator::Jemalloc),
    ("je_mallocx", Allocator::Jemalloc),
    ("_rjem_malloc", Allocator::Jemalloc),
    ("mi_malloc", Allocator::Mimalloc),
    ("mi_malloc_aligned", Allocator::Mimalloc),
    ("tc_malloc", Allocator::Tcmalloc),
    ("sn_malloc", Allocator::Snmalloc),
    ("sn_rust_alloc", Allocator::Snmalloc),
    ("rpmalloc", Allocator::Rpmalloc),
    ("dlmalloc", Allocator::Dlmalloc),
    ("tlsf_malloc", Allocator::Tlsf),
];

/// Texts that outlast `strip`. Any program may mention an allocator, a message or a setting of it, so
/// a file must have all of a row, and each as the end of a C string. As Rust strings, these do not
/// make heapsmith look like any.
const TEXTS: [(&[&str], Allocator); 3] = [
    (
        &[
            "<jemalloc>: Error in atexit()\n",
            "MALLOC_CONF",
            "Invalid conf pair",
            "Invalid conf value",
        ],
        Allocator::Jemalloc,
    ),
    (
        &["mimalloc: warning: ", "mimalloc: error: ", "show_errors", "reserve_huge_os_pages"],
        Allocator::Mimalloc,
    ),
    (
        &["Attempt to free invalid pointer", "TCMALLOC_TRANSFER_NUM_OBJ", "TCMALLOC_RELEASE_RATE"],
        Allocator::Tcmalloc,
    ),
];

impl Allocator {
    /// As it follows "its own" or "built-in".
    pub fn name(self) -> &'static str {
        match self {
            Self::Generated => "generated allocator",
            Self::Jemalloc => "jemalloc",
            Self::Mimalloc => "mimalloc",
            Self::Tcmalloc => "tcmalloc",
            Self::Snmalloc => "snmalloc",
            Self::Rpmalloc => "rpmalloc",
            Self::Dlmalloc => "dlmalloc",
            Self::Tlsf => "TLSF",
            Self::Unknown => "malloc",
        }
    }
}

/// The allocator in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuiltIn {
    /// Which it is.
    pub allocator: Allocator,
    /// The file defines `malloc`. In a program, that takes precedence over any preload.
    pub replaces_malloc: bool,
}

/// A 64-bit ELF program or library.
pub struct Binary(Mmap);

impl Binary {
    /// None if it is no such file.
    pub fn open(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path).ok())??;
        // SAFETY: it is only read, and linkers and installers replace a program instead of changing it.
        let binary = Self(unsafe { Mmap::map(&file) }.ok()?);
        binary.elf().is_some().then_some(binary)
    }

    fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&self.0).ok()
    }

    /// Whether it needs no library.
    pub fn is_static(&self) -> bool {
        let needs_library = |elf: Elf| {
            let segments = elf.elf_program_headers().iter();
            let mut entries =
                segments.filter_map(|it| it.dynamic(elf.endian(), elf.data()).ok()?).flatten();
            entries.any(|entry| entry.d_tag(elf.endian()) == DT_NEEDED)
        };
        !self.elf().is_some_and(needs_library)
    }

    /// Whether it has a symbol for this function.
    pub fn defines(&self, function: &str) -> bool {
        let matches = |it: ElfSymbol64<_>| it.is_definition() && it.name() == Ok(function);
        self.elf().is_some_and(|elf| elf.dynamic_symbols().chain(elf.symbols()).any(matches))
    }

    /// Whether it has this C string among its constants.
    pub fn has_text(&self, text: &str) -> bool {
        self.elf().is_some_and(|elf| has_text(&elf, text))
    }

    /// Whether it takes a symbol with such a name from another file.
    pub fn imports(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let matches = |it: ElfSymbol64<_>| it.is_undefined() && it.name().is_ok_and(&is_wanted);
        self.elf().is_some_and(|elf| elf.dynamic_symbols().any(matches))
    }

    /// The allocator that is compiled into it, if there is a sure sign of one.
    pub fn built_in(&self) -> Option<BuiltIn> {
        let elf = self.elf()?;
        if let Some(replaces_malloc) = generated_note(&elf) {
            return Some(BuiltIn { allocator: Allocator::Generated, replaces_malloc });
        }
        let (mut replaces_malloc, mut is_python, mut has_no_lock) = (false, false, false);
        let mut by_function = None;
        for symbol in elf.dynamic_symbols().chain(elf.symbols()) {
            if symbol.kind() != SymbolKind::Text || symbol.is_undefined() {
                continue;
            }
            match symbol.name().unwrap_or_default() {
                "malloc" => replaces_malloc |= symbol.is_global(),
                "PyMem_SetAllocator" => is_python = true,
                "_Py_MergeZeroLocalRefcount" => has_no_lock = true,
                name => {
                    by_function = by_function.or(FUNCTIONS.iter().find(|known| known.0 == name));
                }
            }
        }
        let by_text = TEXTS.iter().find(|(texts, _)| texts.iter().all(|text| has_text(&elf, text)));
        let known = by_text.map(|known| known.1).or(by_function.map(|known| known.1));
        // CPython carries mimalloc since 3.13, but only its free-threaded build runs on it.
        let is_idle = |&it: &Allocator| it == Allocator::Mimalloc && is_python && !has_no_lock;
        let allocator = known.filter(|it| !is_idle(it));
        let allocator = allocator.or(replaces_malloc.then_some(Allocator::Unknown))?;
        Some(BuiltIn { allocator, replaces_malloc })
    }
}

/// Whether a generated allocator replaces malloc, if the file has the note of one.
fn generated_note(elf: &Elf) -> Option<bool> {
    let segments = elf.elf_program_headers().iter();
    let lists = segments.filter_map(|segment| segment.notes(elf.endian(), elf.data()).ok()?);
    let notes = lists.flat_map(|notes| notes.map_while(Result::ok));
    let ours = notes.filter(|note| note.name() == b"heapsmith");
    ours.map(|note| note.desc().iter().any(|&byte| byte != 0)).max()
}

fn has_text(elf: &Elf, text: &str) -> bool {
    let constants = elf.section_by_name(".rodata").and_then(|section| section.data().ok());
    constants.is_some_and(|bytes| memmem::find(bytes, &[text.as_bytes(), b"\0"].concat()).is_some())
}
