//! Writes the allocator's files, all or none.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use heapsmith_trace::StagedFile;

use crate::{Design, emit};

/// The name of the shared library in the output folder.
pub const LIBRARY_FILE: &str = "libheapsmith_alloc.so";
const SOURCE_FILE: &str = "heapsmith_alloc.c";

/// Writes `design.toml`, `heapsmith_alloc.c`, `heapsmith_alloc.h` and the shared library into
/// `folder`, compiling with `$CC` or `cc`. Nothing is replaced until all four are ready.
pub fn generate(design: &Design, folder: &Path) -> Result<()> {
    design.check()?;
    let source = emit::source(design);
    let mut files = vec![
        (LIBRARY_FILE, compile(&source)?),
        (SOURCE_FILE, source.into_bytes()),
        ("heapsmith_alloc.h", emit::HEADER.into()),
    ];
    // A file that already says the same keeps its owner's comments.
    if !Design::load(&folder.join("design.toml")).is_ok_and(|stored| stored == *design) {
        files.push(("design.toml", design.to_toml().into_bytes()));
    }

    fs::create_dir_all(folder)
        .with_context(|| format!("cannot create the folder {}", folder.display()))?;
    let mut staged = Vec::new();
    for (name, bytes) in files {
        let path = folder.join(name);
        let file = StagedFile::containing(&path, &bytes);
        staged.push(file.with_context(|| format!("cannot write {}", path.display()))?);
    }
    staged
        .into_iter()
        .try_for_each(StagedFile::commit)
        .with_context(|| format!("cannot write to {}", folder.display()))
}

fn compile(source: &str) -> Result<Vec<u8>> {
    let scratch = tempfile::TempDir::with_prefix("heapsmith-")
        .context("cannot make a temporary folder (see TMPDIR)")?;
    let (source_path, library_path) =
        (scratch.path().join(SOURCE_FILE), scratch.path().join(LIBRARY_FILE));
    fs::write(&source_path, source).context("cannot write to the temporary folder (see TMPDIR)")?;

    let setting = std::env::var("CC").unwrap_or_default();
    let words = shlex::split(&setting).context("CC has an unclosed quote")?;
    let (compiler, flags) =
        words.split_first().map_or(("cc", &[][..]), |(first, rest)| (first, rest));
    let output = Command::new(compiler)
        .args(["-std=c11", "-O2", "-fPIC", "-shared", "-pthread", "-Wl,-z,initfirst"])
        .args(flags)
        .arg(&source_path)
        .args(["-ldl", "-o"])
        .arg(&library_path)
        .stdin(Stdio::null())
        .output()
        .with_context(|| {
            format!("cannot run the C compiler `{compiler}` (install gcc or clang, or set CC)")
        })?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the C compiler `{compiler}` failed ({}) {}",
        output.status,
        complaint.trim_end()
    );
    fs::read(library_path).with_context(|| format!("the C compiler `{compiler}` made no library"))
}
