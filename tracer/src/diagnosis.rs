//! Reads a program's file to say why the recorder saw little or nothing of it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use heapsmith_sites::{Allocator, Binary};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, FileKind, Object, ReadCache};

pub(crate) const LINK_THE_RECORDER: &str =
    "link in the library that `heapsmith recorder -o DIR` writes";

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

fn open(program: &Path) -> Option<ReadCache<File>> {
    program.is_file().then(|| File::open(program).ok()).flatten().map(ReadCache::new)
}

/// Why the loader will not preload into `program`, and what to do, to follow the program's name.
pub(crate) fn obstacle(program: &Path) -> Option<String> {
    let file = open(program)?;
    if FileKind::parse(&file).ok()? == FileKind::Elf32 {
        return Some("is a 32-bit program; build it for 64 bits".into());
    }
    let elf = Elf::parse(&file).ok()?;
    let loader = (elf.elf_program_headers().iter())
        .find_map(|segment| segment.interpreter(elf.endian(), &file).ok().flatten());
    let owner = fs::metadata(program).ok()?;
    let changes_user = owner.mode() & libc::S_ISUID != 0
        && owner.uid() != nix::unistd::getuid().as_raw()
        || owner.mode() & libc::S_ISGID != 0 && owner.gid() != nix::unistd::getgid().as_raw();
    match loader.map(String::from_utf8_lossy) {
        None if elf.section_by_name(".go.buildinfo").is_some() => {
            Some("is a static Go program, whose heap is not malloc's".into())
        }
        None => Some(format!(
            "is static, so the recorder cannot be preloaded; link it dynamically, use --tracer dynamorio, or {LINK_THE_RECORDER}"
        )),
        Some(loader) if loader.contains("musl") => Some("uses musl; build it against glibc".into()),
        Some(_) if changes_user => Some(
            "is setuid or setgid, so the loader ignores the recorder; record a plain copy".into(),
        ),
        Some(_) => None,
    }
}

/// Whether `program` has a generated allocator built in that cannot pass its calls on to a preloaded
/// recorder: the program is static, or takes foreign pointers itself. One with the recorder linked in
/// needs no tracer.
pub fn needs_dynamorio(program: &Path) -> bool {
    /// From `c/ring/settings.c`.
    const IN_THE_RECORDER: &str = "%s/outdated";
    let binary = which::which(program).ok().and_then(|path| Binary::open(&path));
    binary.is_some_and(|binary| {
        (binary.is_static() || binary.defines("heapsmith_foreign_free"))
            && binary.built_in().is_some_and(|own| own.allocator == Allocator::Generated)
            && !binary.has_text(IN_THE_RECORDER)
    })
}

/// Whether `program` is static and stripped.
pub(crate) fn hides_its_malloc(program: &Path) -> bool {
    let is_bare =
        |elf: Elf| elf.symbols().next().is_none() && elf.section_by_name(".interp").is_none();
    open(program).is_some_and(|file| Elf::parse(&file).is_ok_and(is_bare))
}
