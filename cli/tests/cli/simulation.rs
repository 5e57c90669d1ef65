//! `compare` on recorded accesses, and on machines.

use serde_json::Value;

use crate::accesses::TRACERS;
use crate::support::Scratch;
use crate::traces::number;

fn results(scratch: &Scratch, options: &str) -> Vec<Value> {
    let machine = if options.contains("--machine") { "" } else { "--machine generic" };
    let output =
        scratch.json(&format!("heapsmith compare trace.hst --json --rounds 1 {machine} {options}"));
    output["results"].as_array().unwrap().clone()
}

#[test]
fn one_recording_predicts_cachegrinds_misses_under_each_allocator() {
    let scratch = Scratch::new();
    scratch.build_for("dynamorio", "chase.c", "");
    scratch.run("heapsmith record --accesses all ./program 100");
    let predicted = results(&scratch, "--allocators glibc,mimalloc,tcmalloc --trace-allocators");
    for (result, library) in
        predicted.iter().zip(["", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"])
    {
        let log = scratch.run(&format!("LD_PRELOAD={library} valgrind --tool=cachegrind --cache-sim=yes --D1=32768,8,64 ./program 100 2>&1"));
        let misses =
            log.split_once("D1  misses:").expect(&log).1.split_whitespace().next().unwrap();
        let ours = number(&result["l1d_misses"]) + number(&result["allocator_l1d_misses"]);
        let ratio = ours as f64 / misses.replace(',', "").parse::<f64>().unwrap();
        assert!((ratio - 1.0).abs() < 0.05, "{library} {ratio}");
        assert!(
            result["system_calls"].is_u64()
                && result["sites"][0]["stack"][0]["function"] == "build",
            "{result}"
        );
    }
    assert!(number(&predicted[0]["system_calls"]) > 0);
    let quick = &scratch.json("heapsmith compare trace.hst --json --allocators glibc --no-timing")
        ["results"][0];
    assert!(quick["allocator_l1d_misses"].is_null() && quick["latency_ns"].is_null());
    assert_eq!(quick["l1d_misses"], predicted[0]["l1d_misses"]);
}

#[test]
fn false_sharing_is_told_from_true_sharing_and_from_none() {
    let scratch = Scratch::new();
    for tracer in TRACERS {
        scratch.build_for(tracer, "neighbours.c", "");
        let [same, near, apart] = [0, 8, 64].map(|distance| {
            scratch.run(&format!("heapsmith record --tracer {tracer} --accesses all ./program {distance}"));
            // The threads also share their semaphores, so only the counters' accesses are kept.
            scratch.run("heapsmith export trace.hst | grep -Ev '^(read|write) [0-9]+ - ' | heapsmith import - -o trace.hst");
            let result = &results(&scratch, "--allocators glibc")[0];
            ["coherence_misses", "false_sharing_misses"].map(|figure| (number(&result[figure]) + 50) / 100)
        });
        assert_eq!([same, near, apart], [[10, 0], [10, 10], [0, 0]], "{tracer}");
    }
}

#[test]
fn windows_too_short_to_warm_up_in_give_a_figure_that_is_wholly_uncertain() {
    let scratch = Scratch::new();
    scratch.run("(echo heapsmith-text 1; for window in 1 2 3; do echo skip 900; seq -f 'read 0 - 8 %.0f' ${window}000000 100 ${window}009900; done; echo end) | heapsmith import - -o trace.hst");
    let result = &results(&scratch, "--allocators tlsf")[0];
    assert!(
        number(&result["l1d_misses"]) >= 3000
            && number(&result["l1d_misses"]) <= number(&result["sampling_error"]["l1d_misses"]),
        "{result}"
    );
}

/// Those that need the TLBs or the outer caches. A sampled trace gives only the first six.
const OUTER_FIGURES: [&str; 9] = [
    "/l2_misses",
    "/llc_misses",
    "/dtlb_misses",
    "/page_walks",
    "/stall_cycles",
    "/estimated_cycles",
    "/walk_references",
    "/memory_traffic/0/read_bytes",
    "/memory_traffic/0/written_bytes",
];

/// The result, and all that is shown to people: text, page, charts and tables.
fn shown(scratch: &Scratch) -> (Value, String) {
    let text = scratch.run(
        "rm -rf files; heapsmith compare trace.hst --allocators tlsf --report r.html --export files
         cat r.html files/*/*",
    );
    (results(scratch, "--allocators tlsf").remove(0), text)
}

fn are_null(result: &Value, pointers: &[&str]) -> bool {
    pointers.iter().all(|pointer| result.pointer(pointer).expect(pointer).is_null())
}

#[test]
fn a_figure_is_shown_only_if_the_trace_has_the_accesses_for_it() {
    let scratch = Scratch::new();
    let outer_labels =
        ["LLC", "page walks", "data TLB misses", "dram read", "x least", "takes an estimated"];
    scratch.touched_trace("trace.hst", 3000, 100);
    let (result, text) = shown(&scratch);
    assert!(OUTER_FIGURES.iter().all(|figure| !are_null(&result, &[figure])), "{result}");
    assert!(
        outer_labels.iter().all(|label| text.contains(label))
            && !text.contains("record --accesses")
    );

    scratch.run("heapsmith export trace.hst | sed '0,/^read/s//skip 100000\\nread/' | heapsmith import - -o trace.hst");
    let (result, text) = shown(&scratch);
    let (scaled, absent) = OUTER_FIGURES.split_at(6);
    assert!(
        are_null(&result, absent) && !scaled.iter().any(|it| are_null(&result, &[it])),
        "{result}"
    );
    assert!(are_null(
        &result,
        &["/allocator_dtlb_misses", "/sites/0/llc_misses", "/sites/0/dtlb_misses"]
    ));
    assert!(text.contains("LLC: sampling error") && !text.contains("dram read"), "{text}");

    scratch.fill_trace("trace.hst", 3000, 100);
    let (result, text) = shown(&scratch);
    assert!(are_null(&result, &OUTER_FIGURES), "{result}");
    assert!(are_null(
        &result,
        &["/l1d_misses", "/accesses", "/coherence_misses", "/false_sharing_misses"]
    ));
    assert!(number(&result["allocator_l1d_misses"]) > 3000);
    assert!(
        !outer_labels.iter().chain(&["L1 data cache misses"]).any(|label| text.contains(label))
    );
    assert!(
        text.contains("allocator,own L1d,own dTLB\n") && text.contains("record --accesses all")
    );
}

/// What a recording of a real program must be able to answer.
pub fn check_machines(scratch: &Scratch) {
    // Its TLB is fully associative, so random addresses cannot crowd one set.
    let machines = "amd,amd+vm,amd+huge,amd+vm+huge";
    let all = results(scratch, &format!("--allocators glibc,mimalloc,tlsf --machine {machines}"));
    for allocator in 0..3 {
        let [bare, nested, huge, both] = [0, 1, 2, 3].map(|machine| &all[3 * machine + allocator]);
        let is_less = |figure: &str, one: &Value, other: &Value| {
            number(&one[figure]) < number(&other[figure])
        };
        assert!([nested, huge, both].iter().all(|other| other["l1d_misses"] == bare["l1d_misses"]));
        assert!(number(&bare["l1d_misses"]) > 1000 && both["machine"] == "amd+vm+huge", "{bare}");
        if bare["object_accesses"] == "sampled" {
            assert!(
                is_less("dtlb_misses", huge, bare) && bare["walk_references"].is_null(),
                "{bare}"
            );
            continue;
        }
        assert_eq!(bare["dtlb_misses"], nested["dtlb_misses"]);
        assert!(is_less("walk_references", bare, nested) && is_less("walk_references", huge, both));
        assert!(is_less("dtlb_misses", huge, bare) && is_less("stall_cycles", bare, nested));
    }
}

#[test]
fn presets_environments_and_tiers_all_run() {
    let scratch = Scratch::new();
    scratch.build_for("llvm", "chase.c", "");
    scratch.run("heapsmith record --tracer llvm --accesses all ./program 5");
    check_machines(&scratch);
    let all = results(
        &scratch,
        "--allocators bbuddy --machine INTEL,amd,arm,host,generic+unikraft,generic+ukl,generic+osv,generic,generic+linux-pti --machine tiered",
    );
    let cycles: Vec<u64> =
        all[4..9].iter().map(|result| number(&result["estimated_cycles"])).collect();
    assert!(
        cycles.is_sorted_by(|less, more| less < more) && all[4]["page_faults"] == 0,
        "{cycles:?}"
    );
    // A page for each node is more than the 64 MiB of DRAM.
    let read = |tier: usize| number(&all[9]["memory_traffic"][tier]["read_bytes"]);
    assert!(read(0) > 3 * read(1) && read(1) > 0, "{}", all[9]);
    let table = scratch.run("heapsmith compare trace.hst --allocators tlsf --machine tiered");
    assert!(table.contains("nvm read") && table.contains("build (chase.c:"), "{table}");
}

/// The parts of a record lie side by side on glibc, and each with its own size on jemalloc.
#[test]
fn a_real_core_favours_neighbours_and_is_the_default_for_the_estimate() {
    let scratch = Scratch::new();
    scratch.run(
        r#"heapsmith cc -O2 "$REPO/figures/inputs/records.c" -o program
           heapsmith record --tracer llvm --accesses all ./program 30000 100000
           heapsmith machine amd | sed 's/32 MiB/2 MiB/' | tee core.toml | grep -v ^overlap >plain.toml"#,
    );
    let all = results(&scratch, "--allocators glibc,jemalloc --machine core.toml,plain.toml");
    let reversed = results(&scratch, "--allocators jemalloc,glibc --machine core.toml");
    assert!(reversed[1]["is_current"] == true && reversed[0]["run_time"]["baseline"] == "glibc");
    let of = |figure: &str| [0, 1, 2, 3].map(|index| number(&all[index][figure]) as f64);
    let ([together, apart, plain_together, plain_apart], misses) =
        (of("stall_cycles"), of("llc_misses"));
    assert_eq!(misses[..2], misses[2..]);
    assert!(
        apart > 2.0 * together && plain_apart < 1.5 * plain_together && apart < plain_apart,
        "{all:#?}"
    );

    let [baseline, slower] = [0, 1].map(|index| &all[index]["run_time"]);
    let ratio = of("estimated_cycles")[1] / of("estimated_cycles")[0];
    let [low, found, high] = ["low", "ratio", "high"].map(|it| slower[it].as_f64().unwrap());
    assert!(low < found && found == ratio && found < high, "{slower}");
    assert!(
        baseline["ratio"] == 1.0 && slower["baseline"] == "glibc" && all[2]["run_time"].is_null()
    );
    let twins = scratch.run(
        "cp \"$(cc -print-file-name=libjemalloc.so.2)\" twin.so
         heapsmith compare trace.hst --rounds 1 --machine core.toml --allocators jemalloc,lib:twin.so",
    );
    assert!(
        twins.contains("run time from jemalloc")
            && twins.matches("cannot be told apart").count() == 2,
        "{twins}"
    );

    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    let are_given = setting.is_ok_and(|choices| !choices.contains("[never]"));
    let asking = results(&scratch, "--allocators glibc,mimalloc3");
    assert_eq!([&asking[0]["huge_pages"], &asking[1]["huge_pages"]], [false, are_given]);

    let machine = |options: &str| {
        scratch.json(&format!("heapsmith compare trace.hst --json --allocators tlsf {options}"))["results"][0]["machine"].clone()
    };
    assert_eq!(["", "--no-timing"].map(machine), ["host", "generic"]);
    assert_eq!(scratch.run("heapsmith machine host"), scratch.run("heapsmith machine host"));
    scratch.run("heapsmith machine host >host.toml; grep overlap host.toml; grep page_fault_cycles host.toml");
    assert_eq!(results(&scratch, "--allocators tlsf --machine host+unikraft")[0]["page_faults"], 0);
}

#[test]
fn a_machine_file_means_the_same_however_it_is_saved() {
    let scratch = Scratch::new();
    scratch.touched_trace("trace.hst", 3000, 100);
    scratch.run("(printf '\\357\\273\\277environment = \"OSv\"\\n\\n'; heapsmith machine intel) | sed 's/$/\\r/; s/KiB/kib/' >'<a>+b, c.toml'");
    let mut all = results(
        &scratch,
        "--allocators tlsf --machine '<a>+b, c.toml' --machine intel+osv --report r.html",
    );
    all[0]["machine"] = "intel+osv".into();
    assert!(all[0] == all[1] && !scratch.run("cat r.html").contains("<a>"));
}

#[test]
fn a_wrong_key_or_an_impossible_geometry_is_named() {
    let scratch = Scratch::new();
    let cases = [
        ("s/^cores/cpus/", "unknown field `cpus`"),
        ("/^stlb/d", "missing field `stlb`"),
        (
            "s/ways = 8,/ways = 7,/",
            "l1d has 512 64-byte lines, which do not divide into sets of 7 ways",
        ),
        ("s/ways = 12/ways = 0/", "stlb.ways is 0"),
        ("s/32 KiB/32 KB/", "write KiB or MiB"),
        ("s/16 MiB/16 TiB/", "llc has"),
        ("s/cycles = 14/cycles = 1/", "l2.cycles is less than l1d.cycles"),
        ("s/4, 2]/4, 2, 9]/", "walk_caches takes three numbers"),
        ("s/3.0/nan/", "gigahertz is NaN"),
        ("s/^name = .*/&\\ncapacity = 1/", "can have no capacity"),
        ("s/^cores.*/&\\nenvironment = \"dos\"/", "choose from linux"),
        (
            "s/^cores.*/&\\noverlap = { window = 1, misses = 0 }/",
            "overlap.misses must be from 1 to 256",
        ),
        ("s/^cores.*/format = 2/", "it has format 2"),
    ];
    for (change, cause) in cases {
        let output = scratch.output(&format!("heapsmith machine generic | sed '{change}' >m.toml; heapsmith compare \"$REPO/traces/sqlite.hst\" --machine m.toml"));
        let message = crate::support::text(&output.stderr);
        assert!(
            output.status.code() == Some(1)
                && message.contains("`m.toml`")
                && message.contains(cause),
            "{message}"
        );
    }
    scratch.refuses("heapsmith machine pentium", "the presets are generic");
    scratch.refuses("heapsmith machine /dev/zero", "not a file of at most 1 MiB");
    scratch.refuses(
        "heapsmith compare \"$REPO/traces/sqlite.hst\" --machine amd+fast",
        "unknown `+fast`",
    );
}

#[test]
fn a_sampled_trace_holds_the_whole_ones_counts_in_its_intervals_and_chooses_a_kind() {
    let scratch = Scratch::new();
    scratch.run(r#"heapsmith cc -O2 "$REPO/figures/inputs/records.c" -o program"#);
    let [all, sampled] = ["all", "sampled"].map(|accesses| {
        scratch.run(&format!("heapsmith record --tracer llvm --accesses {accesses} ./program 200000 3000000"));
        scratch.json("heapsmith compare trace.hst --json --allocators jemalloc --no-timing")["results"][0].clone()
    });
    assert_eq!(sampled["object_accesses"], "sampled");
    for count in ["l1d_misses", "l2_misses", "llc_misses", "dtlb_misses", "page_walks"] {
        let [truth, found, error] =
            [&all, &sampled, &sampled["sampling_error"]].map(|it| number(&it[count]));
        assert!(
            truth.abs_diff(found) <= error && error < truth * 2 / 3,
            "{count}: {truth} {found} {error}"
        );
    }

    let printed =
        scratch.run("heapsmith synth trace.hst --no-timing -o made; cat made/design.toml");
    assert!(
        printed.contains("small_in_birth_order") && printed.contains("Changes of kind"),
        "{printed}"
    );
}
