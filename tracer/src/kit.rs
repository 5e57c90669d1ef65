//! The recorder as a library to link in, for programs that a preload cannot see into, and for guests.

use std::fs;
use std::path::Path;

use anyhow::Result;
use heapsmith_trace::write_folder;

const ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libheapsmith_record.a"));
const HEADER: &[u8] = include_bytes!("../c/heapsmith_record.h");
/// The entry points of `c/hooks/interpose_c.c` and `c/hooks/interpose_mmap.c`.
const WRAPPED: &str = "malloc calloc realloc reallocarray free free_sized free_aligned_sized aligned_alloc memalign \
    posix_memalign valloc pvalloc malloc_usable_size mmap mmap64 munmap mremap mlockall";

/// Writes `libheapsmith_record.a`, `heapsmith_record.h` and `wrap.flags` into `folder`.
pub fn write_recorder(folder: &Path) -> Result<()> {
    let wraps: String = WRAPPED.split(' ').map(|name| format!("-Wl,--wrap={name}\n")).collect();
    // The C library comes later on the command line, and may be the only caller. The unwinder needs
    // the index of its tables, which some compilers leave out of a static program.
    let flags = wraps + "-Wl,--undefined=__wrap_malloc\n-Wl,--eh-frame-hdr\n";
    let files = [
        ("libheapsmith_record.a", ARCHIVE),
        ("heapsmith_record.h", HEADER),
        ("wrap.flags", flags.as_bytes()),
    ];
    Ok(write_folder(folder, &files)?)
}

/// What a guest is built on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GuestKind {
    /// Anything. Its allocator calls the recorder's functions.
    Freestanding,
    /// Unikraft, which takes the recorder as an external library.
    Unikraft,
}

/// Writes the C source of the recorder for a guest under QEMU into `folder`.
pub fn write_guest_recorder(kind: GuestKind, folder: &Path) -> Result<()> {
    let files: [(&str, &[u8]); 6] = [
        ("heapsmith_guest.c", include_bytes!("../guest/heapsmith_guest.c")),
        ("heapsmith_guest.h", include_bytes!("../guest/heapsmith_guest.h")),
        ("glue.c", include_bytes!("../guest/unikraft/glue.c")),
        ("Config.uk", include_bytes!("../guest/unikraft/Config.uk")),
        ("Makefile.uk", include_bytes!("../guest/unikraft/Makefile.uk")),
        ("exportsyms.uk", include_bytes!("../guest/unikraft/exportsyms.uk")),
    ];
    let is_ours = match fs::read_to_string(folder.join("Makefile.uk")) {
        Ok(makefile) => makefile.contains("addlib_s,libheapsmithtrace,"),
        Err(_) => !files[2..].iter().any(|(name, _)| folder.join(name).exists()),
    };
    anyhow::ensure!(
        kind != GuestKind::Unikraft || is_ours,
        "{} has the Makefile.uk or another file of something else; give the library a folder of its own",
        folder.display()
    );
    Ok(write_folder(folder, if kind == GuestKind::Unikraft { &files } else { &files[..2] })?)
}
