//! `bench`. No test here depends on how fast anything is.

use serde_json::Value;

use crate::support::{Scratch, text};

/// Succeeds only in a shell that runs on jemalloc.
const ON_JEMALLOC: &str = "grep -q libjemalloc /proc/$$/maps";

/// The exit code and the JSON.
fn bench(scratch: &Scratch, arguments: &str) -> (i32, Value) {
    let rounds = if arguments.contains("--rounds") { "" } else { "--rounds 2" };
    let output = scratch.output(&format!("heapsmith bench --json {rounds} {arguments}"));
    let found = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    (output.status.code().unwrap(), found)
}

fn flags(found: &Value) -> Vec<&str> {
    let results = found["results"].as_array().unwrap();
    results.iter().map(|result| result["flag"].as_str().unwrap_or("")).collect()
}

#[test]
fn each_allocator_runs_the_program_and_a_wasteful_one_is_found_out() {
    let scratch = Scratch::new();
    scratch.compile("churn.c", "churn", "-O1 -DTOUCH");
    scratch.compile("bump.c", "a b:c.so", "-shared -fPIC");
    let found = scratch.json(
        "heapsmith bench --json --rounds 6 --allocators 'Current,glibc,jemalloc,lib:a b:c.so' \
         --report r.html --export files -- ./churn 600000",
    );
    let results = found["results"].as_array().unwrap();
    assert_eq!(
        (&results[0]["same_as"], &found["output_check"]),
        (&"glibc".into(), &"exact".into())
    );
    for (result, file) in results.iter().zip(["libc.so", "libc.so", "libjemalloc", "/a b:c.so"]) {
        assert!(result["malloc_from"].as_str().unwrap().contains(file), "{result}");
        for figure in ["wall_seconds", "cpu_seconds", "peak_resident_bytes"].map(|it| &result[it]) {
            let [low, mean, high] = ["low", "mean", "high"].map(|it| figure[it].as_f64().unwrap());
            assert!(0.0 < low && low <= mean && mean <= high, "{result}");
            assert_eq!(figure["samples"].as_array().unwrap().len(), 6);
        }
    }
    // 300,000 blocks of 136 bytes on average, and none reused.
    let memory = &results[3]["peak_resident_bytes"];
    assert!(memory["change"] == "worse" && (4e7..6e7).contains(&memory["mean"].as_f64().unwrap()));
    scratch.run("grep -q '<svg' r.html files/charts/program.svg; grep -q ^jemalloc, files/tables/program.csv");
}

#[test]
fn a_metric_is_judged_in_its_own_direction() {
    let scratch = Scratch::new();
    let command = format!(
        "--rounds 5 --allocators current,jemalloc,glibc --metric '([0-9,]+) a second' -- \
         sh -c 'echo 1 a second >&2; if {ON_JEMALLOC}; then echo 3,000; else echo 2,000; fi | sed \"s/$/ a second/\" >&2'"
    );
    for (option, change) in [("", "better"), ("--lower-is-better", "worse")] {
        let (code, found) = bench(&scratch, &format!("{option} {command}"));
        let [jemalloc, glibc] = [1, 2].map(|index| &found["results"][index]["metric"]);
        assert!(
            code == 0 && jemalloc["samples"][1] == 3000.0 && jemalloc["change"] == change,
            "{found}"
        );
        assert!(glibc["change"] == "no_measurable_difference" && glibc["inconclusive"] == false);
    }
    let table = scratch.run(&format!("heapsmith bench {command}"));
    assert!(
        table
            .lines()
            .any(|line| line.contains("a second") && line.ends_with("no measurable difference"))
    );
    scratch.refuses("heapsmith bench --metric 'x(' true", "unclosed group");
    scratch.refuses("heapsmith bench --metric '[0-9]+' echo none", "matches nothing");
    scratch.refuses("heapsmith bench --metric '[0-9]+ ms' echo 5 ms", "which is no number");
}

#[test]
fn noise_or_too_few_rounds_is_inconclusive() {
    let scratch = Scratch::new();
    // jemalloc's figure swings about glibc's.
    let command = format!(
        "--allocators glibc,jemalloc --metric '[0-9]+' -- \
         sh -c 'if ! {ON_JEMALLOC}; then echo 100; elif rmdir odd 2>&-; then echo 50; else mkdir odd; echo 200; fi'"
    );
    let (code, found) = bench(&scratch, &format!("--rounds 6 {command}"));
    let metric = &found["results"][1]["metric"];
    assert!(code == 0 && metric["inconclusive"] == true, "{found}");
    assert!(found["rounds_to_settle"].as_u64().unwrap() > 1000, "{found}");
    let shown = scratch.run(&format!("heapsmith bench --rounds 6 --report r.html {command}"));
    assert!(shown.lines().any(|line| line.contains("metric") && line.ends_with("inconclusive")));
    for text in [shown, scratch.run("cat r.html")] {
        assert!(
            text.contains("Inconclusive: noise could hide") && text.contains("should settle it"),
            "{text}"
        );
    }
    let brief =
        scratch.run(&format!("heapsmith bench --rounds 2 {}", command.replace("50", "200")));
    assert!(brief.contains("2 rounds cannot tell") && !brief.contains("  better"), "{brief}");
}

#[test]
fn a_run_that_ends_or_prints_differently_is_flagged() {
    let scratch = Scratch::new();
    let cases = [
        (format!("! {ON_JEMALLOC} || exit 7"), "exit status: 7", "empty"),
        (format!("! {ON_JEMALLOC} || kill -SEGV $$"), "SIGSEGV", "empty"),
        (format!("! {ON_JEMALLOC} || echo"), "output differs", "empty"),
        (format!("echo 1; ! {ON_JEMALLOC} || echo 2"), "output differs", "exact"),
        (format!("echo $$; ! {ON_JEMALLOC} || echo wrong"), "output differs", "without_numbers"),
        (format!("! {ON_JEMALLOC} || mkdir once"), "in run 2 it ended with", "empty"),
        (
            format!("printf \"1%%\\r\"; ! {ON_JEMALLOC} || printf \"2%%\\r\"; echo done"),
            "",
            "without_numbers",
        ),
        ("echo took $$ ms".into(), "", "without_numbers"),
        ("echo $$ | tr 0-9 a-j".into(), "", "not_compared"),
    ];
    for (script, flag, check) in cases {
        let (code, found) =
            bench(&scratch, &format!("--allocators glibc,jemalloc -- sh -c '{script}'"));
        assert!(
            flags(&found)[0].is_empty() && flags(&found)[1].contains(flag),
            "{script}: {found}"
        );
        assert_eq!(
            (code, &found["output_check"]),
            (if flag.is_empty() { 0 } else { 4 }, &check.into())
        );
        assert_eq!(found["results"][1]["wall_seconds"]["mean"].is_null(), code == 4);
    }
    scratch.refuses(
        "heapsmith bench sh -c 'echo why >&2; exit 3'",
        "exit status: 3, after printing \"why\"",
    );
    assert_eq!(bench(&scratch, &format!("--ignore-output sh -c '! {ON_JEMALLOC} || echo'")).0, 0);
    assert_eq!(bench(&scratch, "--allow-failure false").0, 0);
    scratch.refuses("heapsmith bench ./missing", "cannot run `./missing`");
    scratch.refuses("heapsmith bench --allocators tlsf true", "is a model");
}

#[test]
fn an_allocator_that_does_not_take_over_is_flagged() {
    let scratch = Scratch::new();
    scratch.compile("own_malloc.c", "fixed", "-fno-pie -no-pie");
    scratch.compile("own_malloc.c", "own", "-DOWN");
    scratch.compile("own_malloc.c", "static", "-static");
    let busy = "awk \"BEGIN { for (i = 0; i < 4000000; i++) n += i }\"";
    let cases = [
        ("./fixed".into(), ""),
        (format!("sh -c '{busy}; true'"), ""),
        ("./own".into(), "malloc is that of ./own"),
        ("./static".into(), "is static"),
        (format!("sh -c 'env -i {busy}; true'"), "awk is static, or was started without"),
    ];
    for (command, flag) in cases {
        let (code, found) = bench(&scratch, &format!("--allocators current,mimalloc -- {command}"));
        assert!(
            flags(&found)[1].contains(flag) && (code == 0) == flag.is_empty(),
            "{command}: {found}"
        );
    }
}

#[test]
fn every_run_reads_all_of_standard_input() {
    let scratch = Scratch::new();
    let bench = "heapsmith bench --rounds 2 --allocators current,glibc -- cmp - numbers";
    scratch.run(&format!(
        "seq 100000 >numbers; {bench} <numbers; (sleep 0.3; cat numbers) | {bench}
         (echo skipped; cat numbers) >more; (read -r line; {bench}) <more"
    ));
    // A pipe that stays open holds up no program that does not read it.
    scratch.run("mkfifo idle; ulimit -n 100; timeout 60 heapsmith bench --rounds 80 --allocators glibc true 0<>idle");
}

#[test]
fn a_filter_on_its_output_is_none_of_its_own_processes() {
    let filtered = Scratch::new().run("bash -c 'exec heapsmith bench --rounds 2 true > >(tac)'");
    assert!(filtered.ends_with("\ntrue\n"), "{filtered}");
}

#[test]
fn a_server_that_dies_is_quoted_and_its_clients_failure_is_not_hidden() {
    let scratch = Scratch::new();
    let server = format!(
        "trap \"echo bye; exit 3\" TERM; {ON_JEMALLOC} || touch fine; touch ready; while :; do sleep 0.1; done"
    );
    let (code, found) = bench(
        &scratch,
        &format!(
            "--allow-failure --allocators glibc,jemalloc --ready 'rm ready' --drive 'rm fine' -- sh -c '{server}'"
        ),
    );
    let flag = flags(&found)[1];
    assert!(
        code == 4 && flag.contains("--drive command failed") && flag.contains("\"bye\""),
        "{found}"
    );
}
