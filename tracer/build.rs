//! Builds the preload library, which the crate then embeds.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=c");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = cc::Build::new().opt_level(2).debug(false).get_compiler();
    let status = compiler
        .to_command()
        .args([
            "-std=gnu11",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-fexceptions",
            "-fno-builtin",
        ])
        .args(["c/ring.c", "c/interpose_c.c", "c/interpose_cxx.c", "-ldl", "-o"])
        .arg(out.join("libheapsmith_record.so"))
        .status()
        .expect("heapsmith needs a C compiler to build");
    assert!(status.success(), "the recorder did not compile");
}
