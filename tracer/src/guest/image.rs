//! A guest's kernel, kept aside so that the next build cannot replace it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};

use super::qemu;

/// One build of a guest.
pub struct GuestImage {
    /// The file's content.
    pub bytes: Vec<u8>,
    /// Whether the file is ELF, and so not compressed.
    pub is_elf: bool,
    /// Whether it has Unikraft's table of initialisers.
    pub is_unikraft: bool,
    /// The command that boots the copy.
    pub qemu: Vec<OsString>,
    /// Where the firmware hands over.
    pub(super) entry: Option<u64>,
    /// Where booting ends.
    pub(super) main: Option<u64>,
}

impl GuestImage {
    /// The file that the command boots.
    pub fn path_in(words: &[OsString]) -> Result<PathBuf> {
        let command = qemu::command(words);
        let path = qemu::value_of(&command, "kernel").map(PathBuf::from);
        path.context("the guest's image is needed; add -kernel FILE to the command")
    }

    /// Copies that file to `copy`.
    pub fn keep(words: &[OsString], copy: &Path) -> Result<Self> {
        let read =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let bytes = read(&Self::path_in(words)?)?;
        fs::write(copy, &bytes).context("cannot write to the temporary folder (see TMPDIR)")?;
        let with_symbols = qemu::symbol_file(&qemu::command(words)).map(|path| read(&path));
        let with_symbols = with_symbols.transpose()?.unwrap_or_default();
        let elf = object::File::parse(&*with_symbols).ok();
        Ok(Self {
            is_elf: bytes.starts_with(&object::elf::ELFMAG),
            is_unikraft: elf.as_ref().is_some_and(|it| it.section_by_name(".uk_inittab").is_some()),
            // QEMU takes the last.
            qemu: [words, &["-kernel".into(), copy.into()]].concat(),
            entry: elf.as_ref().map(Object::entry),
            main: elf.as_ref().and_then(|it| Some(it.symbol_by_name("main")?.address())),
            bytes,
        })
    }

    /// Whether these bytes are anywhere in it.
    pub fn holds(&self, part: &[u8]) -> bool {
        memchr::memmem::find(&self.bytes, part).is_some()
    }
}
