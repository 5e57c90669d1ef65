//! Writes the allocator's files, all or none.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use heapsmith_trace::{check_writable, write_folder};

use crate::emit::compiler::{Built, compile};
use crate::emit::{self, groups};
use crate::{Design, Target};

/// The name of the shared library in the output folder.
pub const LIBRARY_FILE: &str = "libheapsmith_alloc.so";
/// The name of the file for `heapsmith cc --marks`, if the design has marks.
pub const MARKS_FILE: &str = "heapsmith_marks.txt";
pub(crate) const SOURCE_FILE: &str = "heapsmith_alloc.c";
pub(crate) const HEADER_FILE: &str = "heapsmith_alloc.h";

/// Makes the ELF loader's library say [`WITNESS_LINE`] at start-up, if it is the program's malloc.
const WITNESS: &str = include_str!("../../c/linux/loader/witness.c");
/// See [`generate_witness`].
pub const WITNESS_LINE: &str = "heapsmith: the generated allocator serves malloc";

pub(crate) fn shared_library(
    compiler_variable: &str,
    source: &str,
    target: Target,
) -> Result<Built> {
    // A guest holds it three times: in its initrd, in its file system and mapped.
    let small: &[&str] = if target == Target::ElfLoader { &["-Os", "-s"] } else { &[] };
    let flags = [&["-fPIC", "-shared", "-pthread"], small].concat();
    compile(compiler_variable, &[(SOURCE_FILE, source)], &flags, &[])
}

/// Writes `design.toml`, `heapsmith_alloc.c` and `heapsmith_alloc.h` into `folder`. A process also gets
/// the shared library, compiled with `$CC` or `cc`, and Unikraft the rest of an external library.
/// Nothing is replaced until all are ready.
pub fn generate(design: &Design, target: Target, folder: &Path) -> Result<()> {
    write_files(design, target, folder, "")
}

/// The same for the ELF loader, but the allocator prints [`WITNESS_LINE`] once it has taken over. A
/// preload that fails would otherwise go unnoticed.
pub fn generate_witness(design: &Design, folder: &Path) -> Result<()> {
    write_files(design, Target::ElfLoader, folder, &emit::join(vec![WITNESS]))
}

fn write_files(design: &Design, target: Target, folder: &Path, more_source: &str) -> Result<()> {
    design.check()?;
    check_folder(folder, target)?;
    let source = emit::source(design, target)? + more_source;
    let mut files: Vec<(&str, Vec<u8>)> = Vec::new();
    if target.is_hosted() {
        files.push((LIBRARY_FILE, fs::read(shared_library("CC", &source, target)?.path())?));
    }
    files
        .extend([(SOURCE_FILE, source.into_bytes()), (HEADER_FILE, target.blocks().header.into())]);
    files.extend(target.fixed_files().iter().map(|&(name, text)| (name, text.into())));
    // A build may still name the file of an earlier design, so that is emptied and not left stale.
    let tree = target.tree(design)?;
    if design.has_marks() || folder.join(MARKS_FILE).exists() {
        files.push((MARKS_FILE, groups::marks_file(design, &tree, target.is_hosted()).into()));
    }
    // A file that already says the same keeps its owner's comments.
    if !Design::load(&folder.join("design.toml")).is_ok_and(|stored| stored == *design) {
        files.push(("design.toml", design.to_toml().into_bytes()));
    }
    Ok(write_folder(folder, &files)?)
}

/// Fails if `folder` cannot be made or written to, or has files that would go stale or be lost. It
/// creates nothing, so it can come before a long search.
pub fn check_folder(folder: &Path, target: Target) -> Result<()> {
    check_writable(folder)?;
    let makefile = fs::read_to_string(folder.join("Makefile.uk")).ok();
    let is_our_library =
        makefile.as_ref().is_some_and(|text| text.contains("addlib_s,libheapsmith,"));
    let (is_taken, by) = match target {
        Target::Linux | Target::ElfLoader => (is_our_library, "an allocator for Unikraft"),
        Target::Unikraft if makefile.is_some() => {
            (!is_our_library, "the Makefile.uk of something else")
        }
        Target::Unikraft
            if target.fixed_files().iter().any(|(name, _)| folder.join(name).exists()) =>
        {
            (true, "a README.md or another file that the library would replace")
        }
        _ => (folder.join(LIBRARY_FILE).exists(), "an allocator for Linux"),
    };
    ensure!(!is_taken, "{} has {by}; give this one a folder of its own", folder.display());
    Ok(())
}
