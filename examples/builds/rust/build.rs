//! Compiles the allocator in `$ALLOCATOR`, a folder that `heapsmith synth` wrote.

use std::path::Path;

fn main() {
    let folder = std::env::var("ALLOCATOR").unwrap_or_else(|_| "allocator".into());
    let source = format!("{folder}/heapsmith_alloc.c");
    println!("cargo::rerun-if-env-changed=ALLOCATOR");
    println!("cargo::rerun-if-changed={source}");
    let mut build = cc::Build::new();
    // Without this, the allocator also replaces malloc for the C code in the process.
    build.file(source).define("HEAPSMITH_NO_OVERRIDE", None).opt_level(2);
    // A program's thread-local variables are quicker to reach than those of a library.
    if Path::new("src/main.rs").exists() && !Path::new("src/lib.rs").exists() {
        build.pic(false).flag("-fPIE");
    }
    build.compile("heapsmith_alloc");
}
