//! Builds the meter, the probe and the clock, which the crate then embeds.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=c");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = cc::Build::new().opt_level(2).debug(false).get_compiler();
    for (name, kind) in [("meter", "-pie"), ("probe", "-shared"), ("clock", "-shared")] {
        let status = (compiler.to_command())
            .args(["-std=gnu11", kind, &format!("c/{name}.c"), "-ldl", "-pthread", "-o"])
            .arg(out.join(name))
            .status()
            .expect("heapsmith needs a C compiler to build");
        assert!(status.success(), "the {name} did not compile");
    }
}
