//! What users expect of any command.

use crate::support::{Scratch, text};

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 1, 1);
    for (arguments, meant) in [
        ("compare t.hst --allocators mimaloc", "mimalloc"),
        ("compare t.hst --allocators tinyalloc:blcoks=9", "blocks"),
        ("compare t.hst --machine intle", "intel"),
        ("bench --allocators JEMALOC true", "jemalloc"),
    ] {
        scratch.refuses(&format!("heapsmith {arguments}"), &format!("(did you mean {meant}?)"));
    }
    scratch.refuses("heapsmith compare t.hst --allocators xyz", "`xyz`; choose from");
    let output = scratch.output("heapsmith tuen");
    assert!(output.status.code() == Some(2) && text(&output.stderr).contains("'tune'"));
}

#[test]
fn completions_and_manual_pages_work_in_their_programs() {
    let scratch = Scratch::new();
    let offered = scratch.run(
        r#"heapsmith completions bash >completions
           bash -c '. ./completions; COMP_WORDS=(heapsmith bench --me); COMP_CWORD=2
                    _heapsmith heapsmith --me bench; echo "${COMPREPLY[@]}"'"#,
    );
    assert_eq!(offered, "--metric --metric-name --metric-unit\n");
    scratch.run(
        "heapsmith completions zsh | grep >/dev/null '#compdef heapsmith'; ! grep -q workload completions",
    );
    let pages = scratch.run(
        "heapsmith man -o pages; heapsmith man | cmp - pages/heapsmith.1
         groff -man -Tascii -P-cbou pages/heapsmith.1 pages/heapsmith-tune.1",
    );
    for part in
        ["4  `bench` or `tune` flagged", "heapsmith tune -o tuned --goal memory", "--warmup"]
    {
        assert!(pages.contains(part), "{part}: {pages}");
    }
}

#[test]
fn a_terminal_gets_progress_and_colour_unless_it_is_declined() {
    let scratch = Scratch::new();
    let on_terminal = |command: &str| {
        scratch.run(&format!(
            "unset NO_COLOR CLICOLOR; TERM=xterm script -qec '{command}' /dev/null </dev/null"
        ))
    };
    assert!(on_terminal("heapsmith --help").contains("\x1b[1m"));
    assert!(!on_terminal("NO_COLOR=1 heapsmith --help").contains('\x1b'));
    let bench = "heapsmith bench --rounds 2 --allocators current sleep 0.1";
    assert!(on_terminal(bench).contains("timing"));
    for command in [
        bench,
        "heapsmith man",
        "heapsmith completions bash",
        "heapsmith info \"$REPO/traces/lua.hst\"",
    ] {
        let output = scratch.output(&format!("({command}; echo $? >code) | true; cat code"));
        assert_eq!(
            (text(&output.stdout), text(&output.stderr)),
            ("0\n".into(), String::new()),
            "{command}"
        );
    }
}

#[test]
fn a_trace_holds_neither_memory_contents_nor_the_environment() {
    let scratch = Scratch::new();
    scratch.run(
        "SECRET=hunter2hunter2 heapsmith record --accesses all -- lua5.4 -e 'kept = os.getenv(\"SECRET\"):rep(9)'",
    );
    // Each chunk is a zstd frame.
    let (file, mut unpacked) = (std::fs::read(scratch.path("trace.hst")).unwrap(), Vec::new());
    for start in (0..file.len()).filter(|&at| file[at..].starts_with(b"\x28\xb5\x2f\xfd")) {
        let _ = std::io::copy(
            &mut zstd::Decoder::new(&file[start..]).unwrap().single_frame(),
            &mut unpacked,
        );
    }
    let all = text(&[file, unpacked].concat());
    assert!(all.contains("os.getenv") && all.contains("libc.so"));
    assert!(!all.contains("hunter2") && !all.contains("PATH="));
}
