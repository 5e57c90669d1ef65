//! The models through the command: their addresses, heaps, components and the recommendation.

use serde_json::{Value, json};

use crate::support::Scratch;

fn column(output: &Value, field: &str) -> Vec<u64> {
    let results = output["results"].as_array().unwrap().iter();
    results
        .map(|result| result[field].as_u64().unwrap_or_else(|| panic!("{field}: {result}")))
        .collect()
}

fn choice<'a>(output: &'a Value, goal: &str, basis: &str) -> &'a Value {
    let mut choices = output["recommendations"].as_array().unwrap().iter();
    choices.find(|choice| choice["goal"] == goal && choice["basis"] == basis).unwrap()
}

/// Each checksum is of logs in which the real code, run as `docs/results/models.md` describes, gave every
/// address too. If a change to a model alters one, the model no longer agrees with its original.
#[test]
fn models_give_the_addresses_that_the_real_code_gave() {
    let scratch = Scratch::new();
    scratch.run("heapsmith generate random -o shared.hst --threads 6 --count 300 --size 200");
    let checked = [
        ("tlsf:ifmalloc=true,heap=1000MiB", 0x8adec4e5),
        ("tinyalloc:blocks=200000,ifmalloc=true", 0x43fa9d9f),
        ("bbuddy:heap=8GiB,mappings=false", 0xc3f6e5f9),
        ("region", 0xe313f6b1),
        ("mimalloc-unikraft:port=true,heap=8GiB", 0x8e31be25),
        ("pools:align=1", 0x855bd329),
        ("slub:heap=8GiB,mappings=false,cores=1", 0xf044ee6e),
        ("slub:heap=8GiB,mappings=false,cores=8", 0x562d3574),
        ("slab:heap=8GiB,mappings=false,cores=1", 0xe16638c4),
        ("slab:heap=8GiB,mappings=false,cores=8", 0x57543771),
        ("slob:heap=8GiB,mappings=false", 0xb863fc47),
        ("buddy:heap=8GiB,mappings=false", 0x16bfef6d),
        ("osv:heap=8GiB,mappings=false,cores=1", 0x0c5c81e3),
        ("osv:heap=8GiB,mappings=false,cores=8", 0x503b5fff),
        ("osv-llfree:heap=8GiB,mappings=false,cores=1", 0xd7311662),
        ("osv-llfree:heap=8GiB,mappings=false,cores=8", 0x91233982),
        ("l4-list:heap=8GiB,mappings=false", 0x3020d82e),
    ];
    for model in scratch.json("heapsmith allocators --json")["models"].as_array().unwrap() {
        let has_checksum =
            checked.iter().any(|(spec, _)| spec.split(':').next() == model["name"].as_str());
        assert_eq!(has_checksum, model["checked_against"].is_string(), "{}", model["name"]);
    }
    for (model, expected) in checked {
        let logs = scratch.run(&format!(
            "for trace in \"$REPO/traces/redis.hst\" \"$REPO/traces/cpython.hst\" shared.hst; do
                 heapsmith place \"$trace\" --allocator {model}
             done"
        ));
        assert_eq!(crc32fast::hash(logs.as_bytes()), expected, "{model}");
    }
}

#[test]
fn placed_addresses_import_as_the_same_trace() {
    let scratch = Scratch::new();
    let original = scratch.json("heapsmith info \"$REPO/traces/redis.hst\" --json");
    for allocator in ["slub", "glibc"] {
        let again = scratch.json(&format!(
            "heapsmith place \"$REPO/traces/redis.hst\" --allocator {allocator} | heapsmith import - -o t.hst
             heapsmith info t.hst --json"
        ));
        for field in ["allocations", "reallocations", "frees", "peak_live_bytes"] {
            assert_eq!(again[field], original[field], "{allocator}: {field}");
        }
    }
    scratch.fill_trace("one.hst", 1, 8);
    assert_eq!(
        scratch.run("heapsmith place one.hst --allocator region --base 0x1000"),
        "1: malloc 0x1080 8\n1: free 0x1080\n"
    );
    scratch.refuses("heapsmith place t.hst --allocator tinyalloc:blocks=1", "gave up at call 2");
}

#[test]
fn the_smallest_heap_works_and_one_a_little_smaller_does_not() {
    let scratch = Scratch::new();
    let compare = |allocators: &str| {
        scratch.json(&format!(
            "heapsmith compare \"$REPO/traces/redis.hst\" --placement-only --smallest-heap --json --allocators {allocators}"
        ))
    };
    let models = ["tlsf", "bbuddy", "osv", "slub", "l4-bitmap"];
    let smallest = column(&compare(&models.join(",")), "smallest_heap_bytes");
    for (model, bytes) in models.into_iter().zip(smallest) {
        let too_few = bytes - bytes / 200 - 4096;
        let output = compare(&format!("{model}:heap={bytes},{model}:heap={too_few}"));
        assert!(output["results"][0]["failure"].is_null(), "{model}");
        assert_eq!(output["results"][1]["failure"]["out_of_memory"], true, "{model}");
        let found_after_failing = column(&output, "smallest_heap_bytes")[1];
        assert!(found_after_failing.abs_diff(bytes) <= bytes / 100, "{model}");
    }
}

#[test]
fn the_lower_bound_rounds_each_object_to_the_allocators_alignment() {
    let scratch = Scratch::new();
    for (size, expected) in [(17, [32_000, 32_000, 24_000]), (3, [8000; 3])] {
        scratch.fill_trace("t.hst", 1000, size);
        let output = scratch.json(
            "heapsmith compare t.hst --placement-only --json --allocators glibc,tlsf,tinyalloc",
        );
        assert_eq!(column(&output, "lower_bound_bytes"), expected);
    }
}

#[test]
fn page_level_models_serve_the_programs_mappings() {
    let scratch = Scratch::new();
    scratch.compile("mappings.c", "mappings", "");
    scratch.run("heapsmith record -o t.hst ./mappings");
    let output = scratch.json(
        "heapsmith compare t.hst --placement-only --json --allocators l4-list,bbuddy,l4-list:mappings=false,tlsf",
    );
    // The peak is 5 MiB of the first mapping and the 20 MiB that the rest grew to.
    let mib = |field| column(&output, field).iter().map(|bytes| bytes >> 20).collect::<Vec<_>>();
    assert_eq!(mib("peak_footprint_bytes"), [25, 37, 2, 2]);
    assert_eq!(mib("lower_bound_bytes"), [25, 25, 2, 2]);
    assert_eq!(mib("unserved_mapping_bytes"), [0, 0, 25, 25]);
    assert!(
        choice(&output, "memory", "simulated")["reason"].as_str().unwrap().contains("25.00 MiB")
    );

    let paged = scratch.json(
        "heapsmith generate fill --mappings --count 1 --size 65MiB -o m.hst
         heapsmith compare m.hst --placement-only --max-heap 70MiB --json --allocators slub,osv,bbuddy",
    );
    let smallest = column(&paged, "smallest_heap_bytes");
    assert!(
        smallest[0] < 68 << 20 && smallest[1] < 68 << 20 && smallest[2] > 128 << 20,
        "{smallest:?}"
    );
    assert!(
        choice(&paged, "max_heap", "simulated")["reason"]
            .as_str()
            .unwrap()
            .contains("of the 2 that fit")
    );
}

#[test]
fn components_are_chosen_by_function_line_or_module() {
    let scratch = Scratch::new();
    scratch.compile("sites.c", "sites", "-g -O1");
    scratch.run("heapsmith record -o t.hst ./sites");
    let pages = |name: &str| {
        let output = scratch.json(&format!(
            "heapsmith compare t.hst --placement-only --json --allocators '{name}'"
        ));
        let peaks = output["results"][0]["component_peak_bytes"].as_array().unwrap().iter();
        peaks.map(|peak| peak.as_u64().unwrap() / 4096).collect::<Vec<_>>()
    };
    // `chatty` holds one page at most, `hoarding` ten, and `bulky` four.
    assert_eq!(pages("buddy+buddy@hoarding"), [4, 10]);
    assert_eq!(pages("buddy+buddy@sites.c:31+buddy@hoard*"), [1, 4, 10]);
    assert_eq!(pages("buddy+buddy@sites"), [0, 14]);
    assert_eq!(pages("buddy+buddy@main+buddy@bulky"), [0, 10, 4]);

    let full =
        scratch.json("heapsmith compare t.hst --json --allocators tlsf+pools:count=1000@chatty");
    assert!(
        full["results"][0]["smallest_heap_bytes"].as_u64().unwrap() > 1000 * (264 + 520 + 1568)
    );
    let refuses = |name: &str, cause| {
        scratch.refuses(&format!("heapsmith compare t.hst --allocators '{name}'"), cause)
    };
    refuses("tlsf+pools@nowhere", "modules include libc.so.6, sites");
    refuses("glibc+pools@chatty", "only models");
    refuses("pools@chatty", "tlsf+pools@chatty");
    refuses("tlsf+pools", "what each added allocator serves");
    scratch.fill_trace("t.hst", 1, 1);
    refuses("tlsf+pools@chatty", "no call stacks");
}

#[test]
fn each_goal_gets_the_best_and_a_limit_is_kept_to() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 20_000, 24);
    let command = "heapsmith compare t.hst --rounds 1 --allocators region,bbuddy,tlsf,l4-bitmap,ucat,tinyalloc,glibc";
    let limited = |limit: &str| scratch.json(&format!("{command} --json --max-heap {limit}"));
    let output = limited("1MiB");
    // `region` is best at everything but never frees, and `tinyalloc` runs out of descriptors.
    let candidates = &output["results"].as_array().unwrap()[1..5];
    let figures = [
        ("speed", "/latency_ns/mean"),
        ("tail_latency", "/latency_ns/p99_9"),
        ("memory", "/smallest_heap_bytes"),
        ("start_up", "/start_up_ns"),
    ];
    for (goal, pointer) in figures {
        let figure =
            |result: &&Value| (result.pointer(pointer).unwrap().as_f64().unwrap() * 1e3) as u64;
        let best = candidates.iter().min_by_key(figure).unwrap();
        assert_eq!(choice(&output, goal, "simulated")["allocator"], best["allocator"], "{goal}");
        assert_eq!(choice(&output, goal, "measured")["allocator"], "glibc");
    }
    let within = choice(&output, "max_heap", "simulated")["reason"].as_str().unwrap();
    assert!(within.contains("fastest of the 2 that fit in 1.00 MiB"), "{within}");
    assert_eq!(choice(&limited("700KiB"), "max_heap", "simulated")["allocator"], "l4-bitmap");
    assert_eq!(choice(&limited("100KiB"), "max_heap", "simulated")["allocator"], json!(null));
    let text = scratch.run(&format!("{command} --max-heap 100KiB"));
    assert!(
        text.lines().last().unwrap().contains("None fits in 100.00 KiB: the smallest, l4-bitmap"),
        "{text}"
    );
}

#[test]
fn a_model_that_fails_at_just_the_limit_is_not_recommended_for_it() {
    let scratch = Scratch::new();
    let mut verdicts = Vec::new();
    for kib in (3500..3580).step_by(12) {
        let output = scratch.json(&format!(
            "heapsmith compare \"$REPO/traces/redis.hst\" --placement-only --json --max-heap {kib}KiB --allocators osv,osv:heap={kib}KiB"
        ));
        let is_chosen = !choice(&output, "max_heap", "simulated")["allocator"].is_null();
        assert!(!is_chosen || output["results"][1]["failure"].is_null(), "{kib}");
        verdicts.push(output["results"][0]["completes_at_max_heap"].as_bool());
    }
    assert!(verdicts.contains(&Some(true)) && verdicts.contains(&Some(false)), "{verdicts:?}");
}

#[test]
fn free_memory_is_part_of_what_a_paging_model_holds() {
    let output = Scratch::new().json(
        "heapsmith compare \"$REPO/traces/cpython.hst\" --placement-only --json --allocators osv,ucat:nvm=4",
    );
    let [free, peak] = ["free_bytes", "peak_footprint_bytes"].map(|field| column(&output, field));
    let live = column(&output, "peak_live_bytes")[0];
    assert!((0..2).all(|index| free[index] + live < peak[index]), "{free:?} {peak:?}");
}

#[test]
fn start_up_grows_with_the_heap_only_where_metadata_does() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 1, 1);
    let output = scratch.json("heapsmith compare t.hst --json --rounds 1 --allocators tlsf,bbuddy,mimalloc-unikraft,mimalloc,glibc");
    let times = |index: usize| {
        [0, 2].map(|heap| output["results"][index]["start_up_by_heap"][heap]["ns"].as_f64())
    };
    let [[tlsf_small, tlsf_large], [bbuddy_small, bbuddy_large], mimalloc] = [0, 1, 2].map(times);
    assert!(
        tlsf_large.unwrap() < 1.1 * tlsf_small.unwrap()
            && bbuddy_large.unwrap() > 2.0 * bbuddy_small.unwrap()
    );
    assert!(mimalloc[0].is_none() && mimalloc[1].is_some());
    assert!((20_000..500_000).contains(&output["results"][3]["code_bytes"].as_u64().unwrap()));
    assert!(output["results"][4]["code_bytes"].is_null());
}

#[test]
fn ucat_brings_its_own_huge_pages_and_tiers() {
    let scratch = Scratch::new();
    scratch.touched_trace("t.hst", 20_000, 2000);
    let output = scratch.json(
        "heapsmith compare t.hst --json --machine tiered --allocators osv,ucat,ucat:dram=1,nvm=4",
    );
    let misses = column(&output, "dtlb_misses");
    assert!(misses[0] >= 20_000 && misses[1] < 100, "{misses:?}");
    let read = |index: usize, tier: usize| {
        output["results"][index]["memory_traffic"][tier]["read_bytes"].as_f64().unwrap()
    };
    assert_eq!(read(1, 1), 0.0);
    assert!((read(2, 1) / read(2, 0) - 4.0).abs() < 0.5);
}

#[test]
fn every_listed_parameter_is_taken_at_its_default() {
    let scratch = Scratch::new();
    scratch.fill_trace("t.hst", 10, 10);
    let (listed, text) =
        (scratch.json("heapsmith allocators --json"), scratch.run("heapsmith allocators"));
    assert_eq!(listed["real"][0], json!({"name": "glibc", "missing": null}));
    for model in listed["models"].as_array().unwrap() {
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        let setting =
            |parameter: &Value| word(&parameter["name"]) + "=" + &word(&parameter["default"]);
        let settings: Vec<String> =
            model["parameters"].as_array().unwrap().iter().map(setting).collect();
        assert!(settings.iter().all(|setting| text.contains(setting)));
        let name = word(&model["name"]);
        let output = scratch.json(&format!(
            "heapsmith compare t.hst --placement-only --json --allocators {name},{name}:{}",
            settings.join(",")
        ));
        let peaks = column(&output, "peak_footprint_bytes");
        assert!(peaks[0] > 0 && peaks[0] == peaks[1], "{name}");
    }
}
