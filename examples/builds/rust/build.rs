//! Compiles the allocator in `$ALLOCATOR`, a folder that `heapsmith synth` wrote.

fn main() {
    let folder = std::env::var("ALLOCATOR").unwrap_or_else(|_| "allocator".into());
    let source = format!("{folder}/heapsmith_alloc.c");
    println!("cargo::rerun-if-env-changed=ALLOCATOR");
    println!("cargo::rerun-if-changed={source}");
    cc::Build::new()
        .file(source)
        // Without this, the allocator also replaces malloc for the C code in the process.
        .define("HEAPSMITH_NO_OVERRIDE", None)
        // Under -fPIC the C takes itself for a shared library, and prepares for fork later.
        .pic(false)
        .flag("-fPIE")
        .opt_level(2)
        .compile("heapsmith_alloc");
}
