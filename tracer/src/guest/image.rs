//! A guest's kernel and initrd, kept aside so that the next build cannot replace them.

use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::qemu;

/// One build of a guest.
pub struct GuestImage {
    /// The kernel's content, and then any initrd's.
    pub bytes: Vec<u8>,
    /// A hash of what is loaded. Symbols and build ids can differ between builds of the same code.
    pub fingerprint: u64,
    /// Whether the kernel is ELF, and so not compressed.
    pub is_elf: bool,
    /// Whether it names Unikraft's `app-elfloader` among its libraries.
    pub is_elf_loader: bool,
    /// Whether it has Unikraft's table of initialisers.
    pub is_unikraft: bool,
    /// The command that boots the copy.
    pub qemu: Vec<OsString>,
    /// Where the firmware hands over.
    pub(super) entry: Option<u64>,
    /// Where booting ends.
    pub(super) main: Option<u64>,
}

fn loaded_sections(kernel: &[u8]) -> Option<Vec<&[u8]>> {
    let elf = object::File::parse(kernel).ok()?;
    let loaded = elf.sections().filter(|it| it.address() != 0 && it.kind() != SectionKind::Note);
    loaded.map(|it| it.data().ok()).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
}

impl GuestImage {
    /// The file that the command boots.
    pub fn path_in(words: &[OsString]) -> Result<PathBuf> {
        let command = qemu::command(words);
        let path = qemu::value_of(&command, "kernel").map(PathBuf::from);
        path.context("the guest's image is needed; add -kernel FILE to the command")
    }

    /// Likewise. A list of multiboot modules is not one.
    pub fn initrd_in(words: &[OsString]) -> Option<PathBuf> {
        qemu::value_of(&qemu::command(words), "initrd").map(PathBuf::from).filter(|it| it.is_file())
    }

    /// Copies the kernel to `copy`, and the initrd beside it.
    pub fn keep(words: &[OsString], copy: &Path) -> Result<Self> {
        let read =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let mut qemu = words.to_vec();
        let mut keep = |option: &str, path: &Path, copy: &Path| -> Result<Vec<u8>> {
            let bytes = read(path)?;
            fs::write(copy, &bytes).context("cannot write to the temporary folder (see TMPDIR)")?;
            // QEMU takes the last.
            qemu.extend([option.into(), copy.into()]);
            Ok(bytes)
        };
        let kernel = keep("-kernel", &Self::path_in(words)?, copy)?;
        let initrd = Self::initrd_in(words)
            .map(|it| keep("-initrd", &it, &copy.with_added_extension("initrd")));
        let initrd = initrd.transpose()?.unwrap_or_default();
        let with_symbols = qemu::symbol_file(&qemu::command(words)).map(|path| read(&path));
        let with_symbols = with_symbols.transpose()?.unwrap_or_default();
        let elf = object::File::parse(&*with_symbols).ok();
        Ok(Self {
            fingerprint: BuildHasherDefault::<DefaultHasher>::new()
                .hash_one((loaded_sections(&kernel).unwrap_or(vec![&kernel]), &initrd)),
            is_elf: kernel.starts_with(&object::elf::ELFMAG),
            is_elf_loader: memchr::memmem::find(&kernel, b"appelfloader\0").is_some(),
            is_unikraft: elf.as_ref().is_some_and(|it| it.section_by_name(".uk_inittab").is_some()),
            qemu,
            entry: elf.as_ref().map(Object::entry),
            main: elf.as_ref().and_then(|it| Some(it.symbol_by_name("main")?.address())),
            bytes: [kernel, initrd].concat(),
        })
    }

    /// Whether these bytes are anywhere in it.
    pub fn holds(&self, part: &[u8]) -> bool {
        memchr::memmem::find(&self.bytes, part).is_some()
    }
}
