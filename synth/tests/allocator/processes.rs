//! The Linux allocator in the processes where glibc's works: under limits, with C++, with other
//! allocators' extensions, in plugins and beside sanitizers.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use heapsmith_synth::{Design, LIBRARY_FILE, Target};
use tempfile::TempDir;

use crate::tools::{
    LINKED, STRICT, build, build_with, generated_for, in_birth_order, run, run_sanitized, trained,
};

const PREFIXED: &str = "-DHEAPSMITH_NO_OVERRIDE";

/// A folder with the files of one design. Compiling that takes longer than any of these tests.
fn generated() -> TempDir {
    static FILES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
        let folder = generated_for(Target::Linux, &in_birth_order());
        let read = |name| (name, std::fs::read(folder.path().join(name)).unwrap());
        [LIBRARY_FILE, "heapsmith_alloc.c", "heapsmith_alloc.h"].map(read).into()
    });
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in &*FILES {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn hardened() -> TempDir {
    let mut design: Design = trained();
    design.hardened = true;
    generated_for(Target::Linux, &design)
}

/// A deadlock must fail, and take any children with it.
fn in_time(folder: &TempDir, preloads: bool, program: &Path) -> Command {
    let preload = if preloads { folder.path().join(LIBRARY_FILE) } else { Default::default() };
    let mut command = Command::new("timeout");
    command.args(["120", "env"]).arg(format!("LD_PRELOAD={}", preload.display()));
    command.arg(program).current_dir(folder);
    command
}

fn run_preloaded(folder: &TempDir, program: &Path) {
    run(&mut in_time(folder, true, program));
}

fn compile_allocator(folder: &TempDir, flags: &[&str]) {
    run(Command::new("cc").args(STRICT).arg("heapsmith_alloc.c").args(flags).current_dir(folder));
}

#[test]
fn it_uses_what_limits_on_memory_allow() {
    let folder = generated();
    let program = build(&folder, "limits", &[]);
    run_preloaded(&folder, &program);
    let mut huge = trained();
    huge.huge_pages = true;
    run(in_time(&generated_for(Target::Linux, &huge), true, &program).arg("huge"));
}

#[test]
fn it_works_on_a_system_that_ignores_hints_for_addresses() {
    let (folder, no_hints) = (generated(), crate::tools::source_of("no_hints"));
    let program = build(&folder, "shadow", &[&LINKED[..], &[&no_hints]].concat());
    run(Command::new(program).args(["1", "3000"]));
}

#[test]
fn osv_gets_no_release_that_it_would_overdo_and_no_block_for_its_own_heap() {
    let folder = generated();
    for variant in ["-UOF_THE_KERNEL", "-DOF_THE_KERNEL"] {
        run_preloaded(&folder, &build(&folder, "osv", &[variant, "-rdynamic"]));
    }
}

#[test]
fn a_large_buffer_is_reused_at_any_size() {
    let folder = generated();
    run_preloaded(&folder, &build(&folder, "large_buffers", &[]));
}

#[test]
fn glibcs_statistics_describe_this_heap() {
    let folder = generated();
    run_preloaded(&folder, &build(&folder, "statistics", &[]));
}

#[test]
fn the_extensions_of_jemalloc_and_tcmalloc_use_this_heap() {
    let (plain, hardened) = (generated(), hardened());
    let with_jemalloc = build(&plain, "with_jemalloc", &["-ljemalloc"]);
    let with_tcmalloc = build_with("c++", &plain, "with_tcmalloc", &["-ltcmalloc_minimal"]);
    for folder in [&plain, &hardened] {
        run_preloaded(folder, &with_jemalloc);
        run_preloaded(folder, &with_tcmalloc);
    }
    run_preloaded(&plain, &build(&plain, "with_jemalloc", &[&LINKED[..], &["-DALONE"]].concat()));
}

#[test]
fn new_throws_with_any_runtime_and_never_waits_for_the_loader() {
    // It exhausts one class, and expects aligned requests to need that too.
    let folder = generated_for(Target::Linux, &trained());
    let build_new = |flags: &[&str]| build_with("c++", &folder, "failing_new", flags);
    run_preloaded(&folder, &build_new(&[]));
    run_preloaded(&folder, &build_new(&["-DOWN_NEW"]));
    compile_allocator(&folder, &["-c", "-fPIC", "-flto"]);
    run(&mut in_time(&folder, false, &build_new(&["heapsmith_alloc.o", "-flto"])));
    for names in ["-DUNNAMED", "-UUNNAMED"] {
        let flags = [&LINKED[..], &["-static-libstdc++", "-static-libgcc", names]].concat();
        run(&mut in_time(&folder, false, &build_new(&flags)));
    }
    let host = build(&folder, "plugin_host", &[]);
    for runtime in ["-shared-libgcc", "-static-libstdc++"] {
        run(in_time(&folder, true, &host).arg(build_new(&["-shared", "-fPIC", runtime])));
    }
}

#[test]
fn a_deeply_bound_plugin_shares_the_heap() {
    let folder = generated();
    let plugin = build(&folder, "deep_plugin", &["-shared", "-fPIC"]);
    for (preloads, flags) in [(true, &[][..]), (false, &["-O0", "heapsmith_alloc.c"])] {
        let host = build(&folder, "plugin_host", flags);
        run(in_time(&folder, preloads, &host).arg(&plugin).arg("deep"));
    }
}

#[test]
fn a_program_with_its_own_malloc_gets_no_block_of_this_heap() {
    let folder = generated();
    run_preloaded(&folder, &build(&folder, "own_malloc", &[]));
}

#[test]
fn prefixed_copies_work_in_plugins_that_come_and_go() {
    let folder = generated();
    compile_allocator(&folder, &[PREFIXED, "-shared", "-fPIC", "-o", "0.so"]);
    for copy in 1..40 {
        std::fs::copy(folder.path().join("0.so"), folder.path().join(format!("{copy}.so")))
            .unwrap();
    }
    run(&mut in_time(&folder, false, &build(&folder, "plugins", &[])));
}

#[test]
fn a_sanitizer_keeps_every_block() {
    let folder = generated();
    compile_allocator(&folder, &["-O0", "-c"]);
    for (compiler, flags) in [
        ("gcc", &["-fsanitize=address", "heapsmith_alloc.c"][..]),
        ("gcc", &["-fsanitize=address", "heapsmith_alloc.c", PREFIXED]),
        ("clang", &["-fsanitize=thread", "heapsmith_alloc.c"]),
        ("gcc", &["-fsanitize=thread", "heapsmith_alloc.o"]),
        ("clang", &["-fsanitize=address", "heapsmith_alloc.o"]),
    ] {
        run_sanitized(
            &build_with(compiler, &folder, "sanitized", &[flags, &["-O0"]].concat()),
            &[],
        );
    }
}

#[test]
fn it_works_around_main_and_across_fork_however_it_is_built() {
    let folder = generated();
    let library = build(&folder, "forking_library", &["-shared", "-fPIC"]);
    let library = library.to_str().unwrap();
    for (preloads, flags) in [
        (true, &[library][..]),
        (false, &["heapsmith_alloc.c", library]),
        (false, &["heapsmith_alloc.c", library, "-fPIC"]),
    ] {
        let output = run(&mut in_time(&folder, preloads, &build(&folder, "lifecycle", flags)));
        assert_eq!(output, "constructed and destructed\n");
    }
}

#[test]
fn a_child_goes_on_if_the_fork_caught_a_thread_inside_a_lock() {
    let mut design = trained();
    design.arenas = 1;
    let folder = generated_for(Target::Linux, &design);
    let flags = ["-O0", "heapsmith_alloc.c", PREFIXED, "-DHEAPSMITH_CHECKER"];
    run(&mut in_time(&folder, false, &build(&folder, "fork_inside_lock", &flags)));
}
