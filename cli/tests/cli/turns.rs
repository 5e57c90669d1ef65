//! Runs that take turns. The tests compare clocks with each other, and need no machine to be fast.

use serde_json::Value;

use crate::support::Scratch;

const FOUR: &str = "--rounds 2 --json --allocators current,glibc,jemalloc,tcmalloc";

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

#[test]
fn the_runs_overlap_and_neither_the_meter_nor_the_allocator_counts_the_pauses() {
    let scratch = Scratch::new();
    scratch.compile("turn_taker.c", "program", "");
    scratch.compile("clock_reader.c", "reader.so", "-shared -fPIC");
    let found = scratch.json(&format!(
        "heapsmith bench {FOUR},lib:reader.so --turns always ./program 8>>seen 9>>log"
    ));
    assert_eq!(found["why_no_turns"], Value::Null);

    let last_round = numbers(&scratch.run("tail -5 log"));
    let [starts, ends] =
        [0, 1].map(|at| Vec::from_iter(last_round[at..].iter().step_by(2).copied()));
    assert!(starts.iter().all(|start| ends.iter().all(|end| start < end)), "{last_round:?}");
    let shortest = starts.iter().zip(&ends).map(|(start, end)| end - start).fold(9e9, f64::min);
    let metered = found["results"][4]["wall_seconds"]["samples"][1].as_f64().unwrap();
    let seen = numbers(&scratch.run("tail -1 seen"))[0];
    for seconds in [metered, seen] {
        assert!(seconds > 0.15 && seconds < shortest / 2.0, "{metered} {seen} {shortest}");
    }
}

#[test]
fn each_copy_reads_all_of_its_input() {
    let scratch = Scratch::new();
    scratch.run("seq 400000 >numbers");
    for script in ["heapsmith bench OPTIONS <numbers", "cat numbers | heapsmith bench OPTIONS"] {
        let found =
            scratch.json(&script.replace("OPTIONS", &format!("{FOUR} --turns always sort")));
        assert!(found["why_no_turns"].is_null() && found["output_check"] == "exact", "{found}");
    }
}

#[test]
fn copies_that_could_get_in_each_others_way_never_run_at_once() {
    let scratch = Scratch::new();
    scratch.compile("turn_taker.c", "program", "");
    // Each fails if another holds the folder.
    let locking = "sh -c 'mkdir lock && ./program && rmdir lock'";
    for command in [locking, "sh -c './program 9>own.log'", "setsid -w ./program", "sleep 0.1"] {
        let found = scratch.json(&format!("heapsmith bench {FOUR} {command} 9>>log"));
        assert!(found["why_no_turns"].is_string(), "{command}");
    }
    let always = format!("heapsmith bench {FOUR} --turns always");
    scratch.refuses(&format!("{always} setsid -w ./program 9>>log"), "a process group of its own");
    scratch.refuses(&format!("{always} {locking} 9>>log"), "cannot take turns");
    scratch.refuses(&format!("{always} --metric 1 echo 1"), "would count the pauses");
}

#[test]
fn an_interruption_leaves_no_stopped_copy() {
    let scratch = Scratch::new();
    scratch.compile("turn_taker.c", "program", "");
    // Four warm-ups and the watched run come first.
    let status = scratch.run(&format!(
        "touch log; heapsmith bench {FOUR} --turns always sh -c 'echo >&9; exec ./program' 9>>log &
         until test $(grep -c '^$' log) -ge 9; do kill -0 $!; sleep 0.02; done
         kill $!; wait $! || kill -l $?"
    ));
    assert_eq!((status.trim(), scratch.processes()), ("TERM", 0));
}
