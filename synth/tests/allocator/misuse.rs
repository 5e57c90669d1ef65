//! What a hardened design and the checker make of a program's faults.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use heapsmith_synth::Target;
use tempfile::TempDir;

use crate::tools::{build, generated_for, source_of, trained};

/// One in a class, one in the back end, and one that Linux maps.
const SIZES: [&str; 3] = ["48", "3000", "2000000"];

fn program(target: Target, hardened: bool) -> TempDir {
    let mut design = trained();
    design.hardened = hardened;
    let (folder, host) = (generated_for(target, &design), source_of("freestanding_host"));
    let own = if target == Target::Linux { "-DHEAPSMITH_NO_OVERRIDE" } else { &host };
    build(&folder, "misuse", &["heapsmith_alloc.c", "-DHEAPSMITH_CHECKER", own]);
    folder
}

/// The signal that ended it, and all that it said.
fn outcome(folder: &Path, how: &str, size: &str) -> (Option<i32>, String) {
    let output = Command::new("sh")
        .args(["-c", "ulimit -c 0; exec ./misuse \"$@\"", "sh", how, size])
        .current_dir(folder)
        .output()
        .unwrap();
    (output.status.signal(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_hardened_design_stops_at_each_misuse() {
    for target in [Target::Linux, Target::Freestanding] {
        let folder = program(target, true);
        let stops = |how, size, message: &str| {
            let (signal, said) = outcome(folder.path(), how, size);
            assert!(signal.is_some() && said.contains(message), "{target:?} {how} {size}: {said}");
        };
        for size in SIZES {
            assert_eq!(outcome(folder.path(), "nothing", size), (None, "sound\n".into()));
            for how in ["twice", "late", "inside", "stack"] {
                stops(how, size, "heapsmith: double or invalid free");
            }
            stops("resize", size, "invalid");
        }
        for how in ["stale-reused", "stale-wild"] {
            stops(how, SIZES[0], "a freed block was written to");
            stops(how, SIZES[1], "a freed block was written to");
        }
        for how in ["overrun-freed", "overrun-neighbour", "overrun-into-free"] {
            stops(how, SIZES[1], "a block was overrun");
        }
    }
}

#[test]
fn only_a_hardened_design_has_a_guard_page_after_a_mapped_block() {
    const SEGMENTATION_FAULT: Option<i32> = Some(11);
    let folder = program(Target::Linux, true);
    assert_eq!(outcome(folder.path(), "overrun", SIZES[2]).0, SEGMENTATION_FAULT);
    assert_eq!(outcome(folder.path(), "guarded", SIZES[2]).1, "guarded\nsound\n");
    assert_eq!(outcome(program(Target::Linux, false).path(), "guarded", SIZES[2]).1, "sound\n");
}

#[test]
fn the_checker_names_the_damage_in_a_plain_design() {
    let cases = [
        ("nothing", SIZES[0], "sound"),
        ("twice", SIZES[0], "freed twice"),
        ("inside", SIZES[0], "a free was invalid"),
        ("stale", SIZES[1], "a freed block was written to"),
        ("overrun", SIZES[1], "the block below it was overrun"),
    ];
    for target in [Target::Linux, Target::Freestanding] {
        let folder = program(target, false);
        for (how, size, message) in cases {
            let (signal, said) = outcome(folder.path(), how, size);
            assert!(signal.is_none() && said.contains(message), "{target:?} {how}: {said}");
        }
    }
}
