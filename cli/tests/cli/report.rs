//! The report, as a browser shows it.

use serde_json::{Value, json};

use crate::support::Scratch;

impl Scratch {
    /// What headless Chromium makes of a page, which must be self-contained and legible.
    pub fn in_browser(&self, page: &str) -> Value {
        let dom = self.run(&format!(
            "HOME=$PWD timeout 120 chromium --headless --no-sandbox --disable-gpu --user-data-dir=profile \
             --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --allow-file-access-from-files \
             --virtual-time-budget=20000 --dump-dom \"file://$REPO/cli/tests/browser/inspect.html#$PWD/{page}\""
        ));
        let body = dom
            .split_once("<body>")
            .and_then(|(_, rest)| rest.rsplit_once("</body>"))
            .expect(&dom)
            .0;
        let shown: Value =
            serde_json::from_str(&html_escape::decode_html_entities(body)).expect(&dom);
        for fault in ["foreign", "overlapping", "clipped"] {
            assert_eq!(shown[fault], json!([]), "{fault}");
        }
        assert_eq!(shown["is_too_wide"], false);
        shown
    }
}

#[test]
fn twenty_allocators_stay_legible_and_names_stay_text() {
    let scratch = Scratch::new();
    let name = "<img src=x>&amp;|=1";
    scratch.compile("churn.c", "=<b>x", "-g");
    scratch.run(&format!(
        "heapsmith record -o '{name}.hst' -- ./=* 30000 >/dev/null; rm ./=*
         heapsmith compare '{name}.hst' --rounds 2 --report r.html --export files
         xmllint --noout files/charts/*.svg"
    ));
    let shown = scratch.in_browser("r.html");
    let text = shown["text"].as_str().unwrap();
    assert!(
        shown["charts"].as_u64() >= Some(9) && text.contains(name) && text.contains("=<b>x"),
        "{shown}"
    );
    for label in
        ["glibc", "slub (simulated)", "peak footprint, MiB", "time of one call, ns", "churn.c:"]
    {
        assert!(text.contains(label), "{label}");
    }
    let memory = scratch.run("cat files/tables/memory.csv");
    assert!(
        memory.starts_with("allocator,basis,peak footprint (bytes),")
            && memory.lines().count() >= 20
    );
}

#[test]
fn its_size_does_not_follow_the_traces_length() {
    let scratch = Scratch::new();
    scratch.compile("churn.c", "churn", "-O1");
    let [short, long] = [20_000, 2_000_000].map(|calls| {
        scratch.run(&format!(
            "heapsmith record ./churn {calls}
             heapsmith compare trace.hst --allocators glibc,slab --rounds 1 --report r.html"
        ));
        std::fs::metadata(scratch.path("r.html")).unwrap().len()
    });
    assert!(long < short * 3 / 2 && long < 300_000, "{short} {long}");
}

#[test]
fn an_allocator_keeps_its_colour_and_a_warning_reaches_the_page_and_the_json() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 2000, 64);
    let colour_of_glibc = |others: &str| {
        scratch.run(&format!(
            "heapsmith compare t.hst --placement-only --allocators {others} --export {others} >/dev/null
             grep -B2 '^glibc$' {others}/charts/heap-maps.svg | grep -o 'polygon.*fill=\"#[0-9A-F]*'"
        ))
    };
    assert_eq!(colour_of_glibc("glibc"), colour_of_glibc("tlsf,jemalloc,glibc"));

    let found = scratch.json(
        "XDG_CACHE_HOME=$PWD heapsmith compare t.hst --placement-only --json --report r.html 2>console",
    );
    let (console, page) = (scratch.run("cat console"), scratch.run("cat r.html"));
    assert!(console.contains("snmalloc is not built"), "{console}");
    for warning in console.lines().map(|line| line.trim_start_matches("heapsmith: ")) {
        assert!(
            page.contains(warning)
                && found["warnings"].as_array().unwrap().contains(&json!(warning))
        );
    }
}
