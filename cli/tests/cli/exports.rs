//! The exports for other tools, as those tools and their own schemas read them.

use std::path::Path;

use heapsmith_runner::cache::{build_once, fetch_crate};

use crate::support::Scratch;

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("leaking.c", "program", "-g");
    scratch.run("heapsmith record ./program");
    scratch
}

/// The first column of the line that ends in `function`.
fn figure<'a>(table: &'a str, function: &str) -> &'a str {
    let line = table.lines().find(|line| line.ends_with(function)).expect(table);
    line.split_whitespace().next().unwrap()
}

#[test]
fn pprof_reads_the_profile() {
    let scratch = recorded();
    scratch.run("heapsmith export trace.hst --format pprof --at end -o heap.pb.gz; rm program");
    let top = |options: &str| {
        scratch.run(&format!("go tool pprof -top -unit B -nodefraction 0 {options} heap.pb.gz"))
    };
    assert_eq!(
        ["set_up", "remember"].map(|it| figure(&top(""), it).to_owned()),
        ["640000B", "6400B"]
    );
    assert_eq!(figure(&top("-alloc_space"), "parse"), "2000000B");
    assert_eq!(figure(&top("-lines"), "leaking.c:25"), "6400B");
}

#[test]
fn folded_stacks_add_up_to_the_moment() {
    let scratch = recorded();
    let folded = |options: &str| {
        scratch.run(&format!("heapsmith export trace.hst --format folded {options}"))
    };
    let sum = |text: String| {
        text.lines().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    assert_eq!(sum(folded("")), scratch.info()["peak_live_bytes"]);
    assert_eq!(sum(folded("--at 100")), 3200);
    assert!(folded("--weight allocated-blocks").contains(";main;parse 400\n"));
    scratch.refuses("heapsmith export trace.hst --at peak", "--at is for");
}

#[test]
fn the_perfetto_trace_keeps_to_its_schema() {
    let schema = Path::new(env!("CARGO_TARGET_TMPDIR")).join("perfetto-0.51.1");
    build_once(&schema, |scratch, built| {
        let source = fetch_crate(scratch, "perfetto_protos", "0.51.1")?;
        Ok(std::fs::rename(source.join("protos"), built.join("protos"))?)
    })
    .unwrap();
    let scratch = recorded();
    let decoded = scratch.run(&format!(
        "heapsmith export trace.hst --format perfetto |
         protoc -I '{}' --decode perfetto.protos.Trace protos/perfetto/trace/trace.proto",
        schema.display()
    ));
    // A field that the schema lacks, or gives another type, is shown by its number.
    assert!(!decoded.lines().any(|line| line.trim().starts_with(char::is_numeric)), "{decoded}");
    for line in [
        "name: \"live bytes\"",
        "unit: UNIT_SIZE_BYTES",
        "type: TYPE_COUNTER",
        "counter_value: 646400",
        "str: \"remember\"",
        "self_freed: 2000000",
    ] {
        assert!(decoded.contains(line), "{line}");
    }
    assert_eq!(decoded.matches("process_dumps {").count(), 8);
}
