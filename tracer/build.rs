//! Builds the preloaded library and the one that programs link, which the crate then embeds.

use std::path::PathBuf;
use std::process::Command;

fn run(command: &mut Command) {
    let status = command.status().expect("heapsmith needs a C compiler and binutils to build");
    assert!(status.success(), "the recorder did not build");
}

fn main() {
    for embedded in ["c", "dynamorio", "llvm"] {
        println!("cargo::rerun-if-changed={embedded}");
    }
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut tools = cc::Build::new();
    tools
        .opt_level(2)
        .debug(false)
        .pic(true)
        .std("gnu11")
        .flag("-fexceptions")
        .flag("-fno-builtin");
    let compiler = tools.get_compiler();

    // Each has a private copy of libgcc's unwinder, which shares no lock with the program's
    // exceptions. Lazy binding would run the loader in the middle of malloc.
    let joined = ["-Wl,-Bsymbolic,-z,nodelete,-soname,libheapsmith_joined.so"];
    for (source, name, flags) in
        [("preloaded", "record", &[][..]), ("paused", "paused", &[]), ("joined", "joined", &joined)]
    {
        run(compiler
            .to_command()
            .args(["-shared", "-fvisibility=hidden", "-static-libgcc", "-Wl,-z,now", "-s"])
            .args(flags)
            .args([&format!("c/library_{source}.c"), "-ldl", "-pthread", "-o"])
            .arg(out.join(format!("libheapsmith_{name}.so"))));
    }

    let [wrapped, linked] = ["wrapped.o", "linked.o"].map(|name| out.join(name));
    run(compiler.to_command().args(["-c", "c/library_wrapped.c", "-o"]).arg(&wrapped));
    run(compiler
        .to_command()
        .args(["-r", "-nostdlib", "c/library_linked.c", "-lgcc_eh", "-o"])
        .arg(&linked));
    run(Command::new("objcopy")
        .args(["--wildcard", "--keep-global-symbol=heapsmith_*"])
        .arg(&linked));
    let archive = out.join("libheapsmith_record.a");
    // `ar` would keep the members of an earlier build.
    let _ = std::fs::remove_file(&archive);
    run(tools.get_archiver().arg("crs").arg(archive).args([wrapped, linked]));
}
