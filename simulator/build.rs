//! Builds the replayer program, which the crate then embeds.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=c");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = cc::Build::new().opt_level(2).debug(false).get_compiler();
    let status = compiler
        .to_command()
        .args([
            "-std=gnu11",
            "-fno-builtin",
            "-pie",
            // The allocator must find the replayer's clock.
            "-rdynamic",
            "-Wl,-z,now",
            "c/replayer.c",
            "-ldl",
            "-pthread",
            "-o",
        ])
        .arg(out.join("replayer"))
        .status()
        .expect("heapsmith needs a C compiler to build");
    assert!(status.success(), "the replayer did not compile");
}
