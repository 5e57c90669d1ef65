//! `compare`, against allocators whose behaviour is known.

use serde_json::{Value, json};

use crate::support::Scratch;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn every_named_allocator_gives_every_figure() {
    let output = Scratch::new()
        .json("heapsmith compare \"$REPO/traces/sqlite.hst\" --json --rounds 2 --machine generic");
    let results = output["results"].as_array().unwrap();
    let names: Vec<&str> =
        results.iter().map(|result| result["allocator"].as_str().unwrap()).collect();
    assert_eq!(names[..6], ["glibc", "jemalloc", "mimalloc", "tcmalloc", "mimalloc3", "snmalloc"]);
    assert!(names[6..].iter().copied().eq(heapsmith_models::model_names()) && names.len() == 22);
    for (index, result) in results.iter().enumerate() {
        let is_model = index >= 6;
        assert_eq!(result["basis"], if is_model { "simulated" } else { "measured" });
        assert_eq!(result["allocator_l1d_misses"].is_u64(), is_model);
        assert_eq!(result["object_accesses"], "none");
        let memory = ["peak_live_bytes", "lower_bound_bytes", "peak_footprint_bytes"];
        assert!(memory.map(|field| number(&result[field])).is_sorted(), "{result}");
        assert_eq!(result["smallest_heap_bytes"].is_u64(), is_model);
        assert!(number(&result["start_up_ns"]) > 0.0);
        assert_eq!(result["allocator_dtlb_misses"].is_u64(), is_model);
        for share in ["internal_fragmentation", "external_fragmentation"] {
            assert!((0.0..1.0).contains(&number(&result[share])), "{result}");
        }
        let latency = &result["latency_ns"];
        let percentiles = ["p50", "p99", "p99_9", "max"].map(|field| latency[field].as_f64());
        assert!(percentiles.is_sorted() && number(&latency["mean"]) > 0.0, "{latency}");
        if is_model {
            assert!(percentiles[0].is_some() && latency["clock_step"].is_null(), "{latency}");
        } else {
            let step = number(&latency["clock_step"]);
            assert!(step > 0.0 && percentiles.iter().flatten().all(|&ns| ns >= step), "{latency}");
        }
    }
}

#[test]
fn a_real_allocator_and_a_model_that_both_take_a_page_per_object_agree() {
    let scratch = Scratch::new();
    scratch.touched_trace("t.hst", 10_000, 32);
    scratch.compile("page_each.c", "page each.so", "-shared -fPIC");
    let output = scratch.json("heapsmith compare t.hst --json --rounds 1 --allocators 'lib:page each.so,bbuddy:heap=64MiB'");
    assert_eq!(output["results"][0]["allocator"], "lib:page each.so");
    for result in output["results"].as_array().unwrap() {
        assert!(
            (number(&result["peak_footprint_bytes"]) / 40_960_000.0 - 1.0).abs() < 0.02,
            "{result}"
        );
        assert_eq!(number(&result["internal_fragmentation"]), 1.0 - 32.0 / 4096.0);
        // Each object is touched twice, in a page of its own and in the one set that all share.
        assert_eq!([&result["l1d_misses"], &result["dtlb_misses"]], [20_000, 20_000]);
    }
}

#[test]
fn the_same_allocator_twice_is_never_recommended_over_itself() {
    let scratch = Scratch::new();
    for trace in ["sqlite", "lua"] {
        let output = scratch.json(&format!(
            "heapsmith compare \"$REPO/traces/{trace}.hst\" --json --allocators glibc,GLIBC --max-heap 1GiB"
        ));
        let choices = output["recommendations"].as_array().unwrap();
        assert_eq!(choices.len(), 5);
        for choice in choices {
            assert!(choice["allocator"].is_null(), "{choice}");
            assert_eq!(choice["tied"], json!(["glibc", "GLIBC"]));
        }
    }
}

#[test]
fn a_clear_lead_is_recommended_but_not_a_fit_that_noise_decides() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 3000, 32);
    scratch.compile("page_each.c", "pages.so", "-shared -fPIC");
    let compare = |limit: &str| {
        scratch.json(&format!(
            "heapsmith compare t.hst --json --placement-only --allocators lib:pages.so,glibc --max-heap {limit}"
        ))
    };
    let roomy = compare("8MiB");
    for choice in roomy["recommendations"].as_array().unwrap() {
        assert_eq!([&choice["allocator"], &choice["tied"]], [&json!("glibc"), &json!([])]);
    }
    let tight = compare(&roomy["results"][1]["peak_footprint_bytes"].to_string());
    let choice = &tight["recommendations"][1];
    assert_eq!([&choice["allocator"], &choice["tied"]], [&json!(null), &json!(["glibc"])]);
}

#[test]
fn a_long_walk_shows_in_simulated_latency() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 2000, 32);
    let output = scratch.json("heapsmith compare t.hst --json --allocators tlsf,tinyalloc");
    let [tlsf, tinyalloc] =
        [0, 1].map(|index| number(&output["results"][index]["latency_ns"]["mean"]));
    assert!(tinyalloc > 20.0 * tlsf, "{output}");
}

#[test]
fn running_out_or_crashing_is_a_result_that_says_where() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 3000, 32);
    scratch.compile("page_each.c", "small.so", "-shared -fPIC -DPAGES=100");
    scratch.compile(
        "page_each.c",
        "crash.so",
        "-shared -fPIC -DPAGES=200 '-DGIVE_UP=__builtin_trap()'",
    );
    let command = "heapsmith compare t.hst --allocators tinyalloc,lib:small.so,lib:crash.so,glibc";
    let output = scratch.json(&format!("{command} --json"));
    let failure = |index: usize| &output["results"][index]["failure"];
    assert_eq!([0, 1, 2].map(|index| failure(index)["call"].as_u64().unwrap()), [2049, 101, 201]);
    assert_eq!([0, 1, 2].map(|index| failure(index)["out_of_memory"] == true), [true, true, false]);
    assert!(failure(3).is_null());
    assert!(scratch.run(command).contains("tinyalloc gave up at call 2,049"));
}

#[test]
fn several_traces_give_a_table_each_and_names_stay_text_in_the_report() {
    let scratch = Scratch::new();
    scratch.fill_trace("<i>.hst", 100, 32);
    scratch.fill_trace("empty.hst", 0, 0);
    scratch.compile("page_each.c", "<b>.so", "-shared -fPIC");
    let table = scratch.run(
        "heapsmith compare '<i>.hst' empty.hst --allocators 'tlsf,lib:<b>.so' --report r.html",
    );
    assert_eq!(table.matches("peak footprint").count(), 2);
    assert!(table.contains("The allocators' own misses"));
    let page = scratch.run("cat r.html");
    assert!(
        page.contains("<polyline")
            && page.contains("&lt;script&gt;&amp;")
            && page.contains("lib:&lt;b&gt;.so")
    );
    assert!(["<script>", "<i>", "<b>"].iter().all(|markup| !page.contains(markup)));
}
