//! `tune`, from a command to a verdict.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Scratch, text};

/// For tests that do not judge speed. Compiling the race's allocators would take half of their time.
const UNOPTIMISED: &str = "export CC='cc -O0'";

fn names(results: &Value) -> Vec<&str> {
    results.as_array().unwrap().iter().map(|it| it["allocator"].as_str().unwrap()).collect()
}

#[test]
fn sqlite_gets_an_allocator_a_verdict_and_a_report() {
    let scratch = Scratch::new();
    let verdict = scratch.run(&format!(
        "{UNOPTIMISED}; ROWS=3000 \"$REPO/examples/sqlite/tune.sh\" --rounds 2 --train \"$REPO/traces/sqlite.hst\""
    ));
    for part in [
        "generated against current (glibc): ",
        "against the best peer, ",
        "In replay",
        "allocation and its page faults take about ",
        "LD_PRELOAD=/",
    ] {
        assert!(verdict.contains(part), "{part}: {verdict}");
    }
    assert!(!verdict.contains("that it was made from") && !verdict.contains('\x1b'), "{verdict}");
    let found = scratch.json("cat tuned/results.json");
    assert_eq!(
        names(&found["bench"]["results"]),
        ["current", "generated", "jemalloc", "mimalloc", "tcmalloc", "mimalloc3", "snmalloc"]
    );
    assert_eq!(
        names(&found["compare"]["results"]),
        ["generated", "glibc", "jemalloc", "mimalloc", "tcmalloc", "mimalloc3", "snmalloc", "tlsf"]
    );
    assert!(found["bench"]["output_check"] == "exact" && found["held_out"] == true);

    let shown = scratch.in_browser("tuned/report.html");
    assert_eq!(shown["headings"][0], "Verdict");
    let charts = scratch.run("xmllint --noout tuned/charts/*.svg; ls tuned/charts").lines().count();
    assert!(shown["charts"] == charts && charts >= 10, "{shown}");
    scratch.run(
        "grep -q 'Machine: ' tuned/report.html; test -s tuned/tables/classes.md
         heapsmith info tuned/trace.hst; cc -c tuned/heapsmith_alloc.c",
    );
    scratch.refuses("heapsmith tune -o tuned --train tuned/trace.hst true", "would replace");
}

#[test]
fn redis_is_driven_and_judged_by_its_requests_a_second() {
    let scratch = Scratch::new();
    let found = scratch.json(&format!(
        "{UNOPTIMISED}; REQUESTS=2000 \"$REPO/examples/redis/tune.sh\" --rounds 2 --json --allocators glibc,jemalloc
         ! timeout 60 redis-cli -h 127.0.0.1 -p $PORT ping"
    ));
    let results = found["bench"]["results"].as_array().unwrap();
    assert_eq!(names(&found["bench"]["results"]), ["current", "generated", "glibc"]);
    assert!(
        results[0]["same_as"] == "jemalloc" && found["bench"]["output_check"] == "without_numbers"
    );
    assert!(results.iter().all(|it| it["metric"]["mean"].as_f64().unwrap() > 1.0), "{found}");
}

#[test]
fn the_verdicts_lines_put_the_program_on_the_winner() {
    let scratch = Scratch::new();
    scratch.compile("bump.c", "libbump.so", "-shared -fPIC");
    scratch.compile("churn.c", "churn", "-DTOUCH -Wl,--no-as-needed $PWD/libbump.so");
    let found = scratch.json(
        "heapsmith tune -o 'it'\\''s' --goal memory --allocators tlsf --rounds 6 --json ./churn 600000",
    );
    let verdict = &found["verdict"];
    assert!(verdict["use"] == "generated" && verdict["change"] == true, "{verdict}");
    assert!(verdict["inconclusive"] == false && verdict["output_check"] == "exact", "{verdict}");
    assert!(verdict["findings"][0].as_str().unwrap().contains("current (libbump.so): "));
    let [run, build] = ["run_line", "build_line"].map(|line| verdict[line].as_str().unwrap());
    scratch.run(&format!(
        "{run} grep -q libheapsmith_alloc /proc/self/maps
         c++ -x c \"$REPO/cli/tests/programs/churn.c\" -x none {build}; ./a.out 99; nm a.out | grep >/dev/null ' T malloc'"
    ));
}

#[test]
fn the_race_takes_the_change_that_the_program_gains_from() {
    let scratch = Scratch::new();
    scratch.compile("born_together.c", "program", "-O1");
    let found = scratch.json(&format!(
        "{UNOPTIMISED}; heapsmith tune -o out --goal speed --allocators tlsf --rounds 6 --json \
         --metric '([0-9]+) pages' --lower-is-better ./program"
    ));
    let race = found["race"].as_array().unwrap();
    let gain = race.iter().find(|it| it["change"] == "birth order up to 256 bytes").unwrap();
    assert!(gain["taken"] == true && gain["time"]["mean"].as_f64().unwrap() < 0.8, "{race:?}");
    assert!(found["ceiling"]["time_share"].as_f64().unwrap() > 0.0, "{found}");
    scratch.run(
        "grep -q small_in_birth_order out/design.toml; grep -q 'birth order' out/tables/race.md
         heapsmith synth out/design.toml -o again; diff out/heapsmith_alloc.c again
         heapsmith check out/design.toml out/trace.hst",
    );
}

#[test]
fn blocks_that_always_grow_get_their_room_at_birth() {
    let scratch = Scratch::new();
    scratch.compile("growing.c", "program", "-O1");
    let printed = scratch.run(&format!(
        "{UNOPTIMISED}; heapsmith tune -o out --goal speed --allocators tlsf --rounds 4 \
         --metric '([0-9]+) moves' --lower-is-better ./program 3000 >&2
         LD_PRELOAD=$PWD/out/libheapsmith_alloc.so ./program 50000"
    ));
    assert_eq!(printed, "50000 moves\n");
}

#[test]
fn a_verdict_owns_up_to_noise_and_to_output_that_was_not_compared() {
    let scratch = Scratch::new();
    scratch.compile("churn.c", "churn", "");
    // On the generated allocator the figure swings a hundredfold, and the words never repeat.
    let program = "echo $$ | tr 0-9 a-j; ./churn 20000 >/dev/null
                   if ! grep -q libheapsmith_alloc /proc/$$/maps; then echo 100
                   elif rmdir odd 2>&-; then echo 10; else mkdir odd; echo 1000; fi";
    let shown = scratch.run(&format!(
        "{UNOPTIMISED}; heapsmith tune -o out --allocators tlsf --goal speed --rounds 6 --metric '[0-9]+' -- sh -c '{program}'"
    ));
    for text in [shown, scratch.run("cat out/report.html")] {
        for part in
            ["Inconclusive: noise could hide", "should settle it", "Output was not compared"]
        {
            assert!(text.contains(part) && !text.contains("Keep the allocator"), "{part}: {text}");
        }
    }
    let verdict = &scratch.json("cat out/results.json")["verdict"];
    assert!(verdict["inconclusive"] == true && verdict["change"] == false, "{verdict}");
    assert!(verdict["use"] == "current" && verdict["output_check"] == "not_compared", "{verdict}");
    assert!(verdict["rounds_to_settle"].as_u64().unwrap() > 1000, "{verdict}");
}

#[test]
fn a_program_under_dynamorio_gets_its_input_and_stays_quiet() {
    let scratch = Scratch::new();
    // It makes too few calls for a design, so this ends after the trial run and the recording.
    let output = scratch.output(
        "echo word | heapsmith tune -o out --accesses sampled sh -c 'read it; echo $it >>seen; echo noise'",
    );
    assert_eq!(scratch.run("cat seen"), "word\nword\n", "{output:?}");
    assert_eq!(text(&output.stdout), "");
}

#[test]
fn a_failure_leaves_the_folder_as_it_was() {
    let scratch = Scratch::new();
    for (arguments, cause) in [
        ("-o out false", "the command fails on the current allocator"),
        ("-o out --metric x echo", "matches nothing"),
        ("-o out --train missing.hst true", "missing.hst"),
        ("-o /dev/null/out true", "cannot write to the folder"),
    ] {
        let output = scratch.output(&format!("TMPDIR=$PWD heapsmith tune {arguments}"));
        assert!(
            output.status.code() == Some(1) && text(&output.stderr).contains(cause),
            "{output:?}"
        );
        assert_eq!(scratch.run("ls -A"), "");
    }
}

#[test]
fn an_interruption_at_any_step_leaves_no_process_or_file() {
    // From its Nth run on, it leaves a daemon that ignores SIGTERM, and waits.
    let stubborn = "echo >>runs; seq 9999 | sort >/dev/null; test $(wc -l <runs) -ge $0 || exit 0
                    setsid sh -c \"trap \\\"\\\" TERM INT; echo now >>log; sleep 300\" & sleep 300";
    let steps = [
        ("INT", "now", 1),
        ("TERM", "now", 2),
        ("INT", "2/5", 9),
        ("HUP", "now", 3),
        ("KILL", "2/5", 9),
    ];
    for (signal, sign, run) in steps {
        let scratch = Scratch::new();
        let status = scratch.run(&format!(
            "mkdir tmp; touch log
             TMPDIR=$PWD/tmp env --default-signal heapsmith tune -o out --allocators tlsf sh -c '{stubborn}' {run} >>log 2>&1 &
             until grep -q {sign} log; do kill -0 $!; sleep 0.05; done
             kill -{signal} $!; wait $! || kill -l $?"
        ));
        assert_eq!(status.trim(), signal);
        let start = Instant::now();
        while signal == "KILL"
            && scratch.processes() > 0
            && start.elapsed() < Duration::from_secs(60)
        {
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(scratch.processes(), 0, "{signal} {sign}");
        assert_eq!(scratch.run("find . -path './out/*' ! -path './out/unfinished*'"), "");
        assert!(signal == "KILL" || scratch.run("ls -A tmp").is_empty(), "{signal} {sign}");
    }
}

#[test]
fn a_job_that_was_cut_short_goes_on_and_says_what_limits_it() {
    let scratch = Scratch::new();
    scratch.compile("wasteful.c", "program", "-g");
    let cut_at = |step: &str| {
        scratch.run(&format!(
            "{UNOPTIMISED}; echo >log; sh -c \"exec env --default-signal heapsmith $(cat arguments)\" >/dev/null 2>log &
             until grep -q {step} log; do kill -0 $!; sleep 0.02; done
             kill -INT $!; wait $! || true; cat log"
        ))
    };
    let resumed = |log: &str| log.matches("cut short").count();
    let arguments = "tune -o out --allocators tlsf --rounds 2 --metric '([0-9]+)' --metric-name RSS --metric-unit B --lower-is-better ./program random";
    std::fs::write(scratch.path("arguments"), arguments).unwrap();
    scratch.run("mkdir out; echo earlier | tee out/report.html >out/heapsmith_alloc.c");

    assert_eq!(resumed(&cut_at("2/5")), 0);
    scratch.run("touch program");
    let log = cut_at("3/5");
    assert!(resumed(&log) == 0 && log.contains("    searching, "), "{log}");
    scratch.run("cp out/unfinished/trace.hst first.hst; cc -c out/unfinished/heapsmith_alloc.c");
    assert_eq!(resumed(&cut_at("4/5")), 2);
    assert_eq!(scratch.run("cat out/*.html out/*.c"), "earlier\nearlier\n");

    let log = scratch.run(&format!("heapsmith {arguments} 2>&1; cmp first.hst out/trace.hst"));
    assert!(resumed(&log) == 3 && !scratch.path("out/unfinished").exists(), "{log}");
    assert!(log.contains("Memory is limited by survivors") && log.contains("make_entry"), "{log}");
    assert!(!scratch.json("cat out/results.json")["race"].as_array().unwrap().is_empty());
    assert!(scratch.run("cat out/charts/program.svg").contains("RSS, B, lower is better"));
}
