//! `compare` under limits on memory.

use serde_json::Value;

use crate::support::{Scratch, text};

const FILL: &str = "heapsmith generate fill -o t.hst 2>/dev/null";

#[test]
fn allocators_that_do_not_fit_together_take_turns_and_give_the_same_figures() {
    let scratch = Scratch::new();
    scratch.run(&format!("{FILL} --count 300000 --size 32"));
    // All at once, they take over 250 MB.
    let figures = |limit: &str| -> Vec<Value> {
        let output = scratch.json(&format!(
            "{limit} RAYON_NUM_THREADS=2 heapsmith compare t.hst --placement-only --json"
        ));
        let results = output["results"].as_array().unwrap();
        let models =
            Vec::from_iter(results.iter().filter(|it| it["basis"] == "simulated").cloned());
        assert!(models.len() == 16 && results[0]["free_bytes"].is_u64(), "{output}");
        models
    };
    let at_once = figures("");
    assert_eq!(figures("ulimit -v 180000;"), at_once);
    assert_eq!(figures("ulimit -d 120000;"), at_once);
}

#[test]
fn sizing_and_timing_take_turns_too() {
    let scratch = Scratch::new();
    let output = scratch.json(&format!(
        "{FILL} --count 300000 --size 32; ulimit -d 70000
         RAYON_NUM_THREADS=2 heapsmith compare t.hst --json --rounds 2 --allocators tlsf,tlsf,tlsf,tlsf,glibc,glibc,glibc"
    ));
    let results = output["results"].as_array().unwrap();
    assert!(results[0]["smallest_heap_bytes"].is_u64() && results[0] == results[3], "{output}");
    assert!(results[4..].iter().all(|it| it["latency_ns"]["round_means"][1].is_f64()), "{output}");
}

#[test]
fn a_real_allocator_that_meets_the_limit_of_its_process_says_so() {
    let scratch = Scratch::new();
    scratch.compile("page_each.c", "pages.so", "-shared -fPIC -DPAGES=100");
    let text = scratch.run(&format!(
        "{FILL} --count 200 --size 32; ulimit -d 1048576; heapsmith compare t.hst --allocators lib:pages.so"
    ));
    assert!(text.contains("NULL; its process was limited to 1.0 GiB under `ulimit -d`"), "{text}");
}

#[test]
fn an_allocator_that_dies_as_it_starts_is_not_waited_for() {
    let scratch = Scratch::new();
    let output = scratch.output(&format!(
        r#"echo '#include <unistd.h>
                 __attribute__((constructor)) void start(void) {{ write(2, "no room\n", 8); _exit(9); }}' >dies.c
           cc -shared -fPIC dies.c -o dies.so
           {FILL} --count 200 --size 32; heapsmith compare t.hst --allocators lib:dies.so 2>&1"#
    ));
    let message = text(&output.stdout);
    assert!(message.contains("(exit status: 9): no room"), "{message}");
}

#[test]
fn what_cannot_fit_alone_is_refused_with_the_limit_that_stops_it() {
    let scratch = Scratch::new();
    let compare = |limit: &str, allocators: &str| {
        format!("{limit}; RAYON_NUM_THREADS=2 heapsmith compare t.hst --allocators {allocators}")
    };
    scratch.run(&format!("{FILL} --count 1000000 --size 1000"));
    scratch.refuses(&compare("ulimit -d 50000", "tlsf"), "tlsf needs at least");
    scratch.refuses(
        &compare("ulimit -v 600000", "tlsf,glibc"),
        "`ulimit -v`; name allocators other than glibc",
    );
    // The least that any model takes would fit, but not this one's own structures.
    scratch.refuses(&compare("ulimit -d 100000", "tlsf"), "on tlsf: it needs more than the");
    scratch.refuses(&compare("ulimit -d 14000", "tlsf"), "not enough memory");
    scratch.run(&format!("{FILL} --count 1 --size 64TiB"));
    scratch.refuses(&compare("true", "glibc"), "glibc needs at least 64.0 TiB");
}
