//! What each format's sample means. The samples were written for these tests, one quirk a line.

use heapsmith_trace::ImportOptions;

use crate::support::{read, try_read};

pub struct Sample {
    pub format: &'static str,
    pub log: &'static str,
    pub calls_in_short: &'static str,
    unknown_blocks: u64,
}

const fn sample(
    format: &'static str,
    log: &'static str,
    calls_in_short: &'static str,
    unknown_blocks: u64,
) -> Sample {
    Sample { format, log, calls_in_short, unknown_blocks }
}

const HEAPTRACK: &str = include_str!("../logs/heaptrack.txt");
const HEAPTRACK_RAW: &str = include_str!("../logs/heaptrack-raw.txt");
const MTRACE: &str = include_str!("../logs/mtrace.txt");
const VALGRIND: &str = include_str!("../logs/valgrind.txt");
const LOGALLOC: &str = include_str!("../logs/logalloc.txt");
const EXPORTED: &str = include_str!("../logs/heapsmith.txt");

pub const SAMPLES: [Sample; 9] = [
    sample(
        "android",
        include_str!("../logs/android.txt"),
        "+24 +30z 1:+100 1:24>480 +16/64 1:-100 -30 -480",
        1,
    ),
    sample("heaptrack", HEAPTRACK, "+24 +480 +24 -24 -480", 1),
    sample("heaptrack", HEAPTRACK_RAW, "+24 +480 -24 -480 +32", 2),
    sample("mtrace", MTRACE, "+24 24>480 +0 -480", 1),
    sample("valgrind", VALGRIND, "+24 +30z +100 24>480 +16/64 +7 +256/128 -100 -7", 1),
    sample("logalloc", LOGALLOC, "+24 +30z 1:24>480 +16/64 +7/4096 1:-30", 1),
    sample("csapp", include_str!("../logs/csapp.txt"), "+24 24>480 +30 +0 -480", 1),
    sample("pin", include_str!("../logs/pin.txt"), "+24 +0 -24 +480 -0", 2),
    sample("heapsmith", EXPORTED, "+24 1:+30z +16/64 24>480 1:-30", 1),
];

#[test]
fn each_sample_is_recognised_and_read() {
    for Sample { format, log, calls_in_short, unknown_blocks } in SAMPLES {
        let outcome = read(log);
        assert_eq!(
            (outcome.imported.format.name(), outcome.calls_in_short().as_str()),
            (format, calls_in_short)
        );
        let summary = &outcome.imported.summary;
        assert_eq!(
            (summary.unknown_blocks, summary.truncated),
            (unknown_blocks, false),
            "{format}"
        );
        assert!(outcome.remarks().contains("unknown blocks: 1"), "{}", outcome.remarks());
    }
}

#[test]
fn exported_text_reads_back_the_same() {
    for stored in [EXPORTED, include_str!("../logs/heapsmith-2.txt")] {
        assert_eq!(read(stored).exported, stored);
    }
    for sample in SAMPLES {
        let exported = read(sample.log).exported;
        assert_eq!(read(&exported).exported, exported);
    }
}

#[test]
fn a_script_may_filter_exported_text() {
    let kept =
        EXPORTED.lines().filter(|line| !line.starts_with("malloc") && !line.starts_with("write"));
    let outcome = read(kept.map(|line| format!("{line}\n")).collect::<String>());
    assert_eq!(outcome.calls_in_short(), "+30z 1:+16/64 1:+480 -30");
}

#[test]
fn commands_and_stacks_come_along() {
    let cases = [
        (VALGRIND, r#""command":["./app","two words"]"#),
        (HEAPTRACK, "frame 1 0 0x1180\nlocation 1 5 \"app.c\" \"grow\"\n"),
        (HEAPTRACK, "stack 1 0 0\nstack 2 0 1\nstack 3 2 0\nmalloc 0 0 24 1\nmalloc 0 1 480 3\n"),
        (HEAPTRACK_RAW, "module 0 \"/opt/my ap\" \"\"\nframe 0 0 0x1150\n"),
        (MTRACE, "module 1 \"/lib/a [b].so\""),
        (MTRACE, "frame 1 1 0x8000\nlocation 1 0 \"\" \"grow\"\n"),
    ];
    for (log, expected) in cases {
        let exported = read(log).exported;
        assert!(exported.contains(expected), "{expected}\n{exported}");
    }
    assert!(read(HEAPTRACK).remarks().contains("matched to the newest live block"));
}

#[test]
fn the_busiest_process_is_kept_unless_another_is_named() {
    assert!(read(LOGALLOC).remarks().contains("kept process 1, and left out 2 (1 calls)"));
    let mut options = ImportOptions::default();
    options.process = Some(2);
    assert_eq!(try_read(LOGALLOC, &options).unwrap().calls_in_short(), "+5");
    options.process = Some(3);
    assert!(try_read(LOGALLOC, &options).unwrap_err().contains("process 3 has no calls; try 1"));
}

#[test]
fn a_release_that_another_thread_logs_late_ends_the_older_block() {
    let log = "1: malloc 0x10 8\n2: malloc 0x10 16\n1: realloc 0x20 0x10 80\n2: free 0x10\n";
    let outcome = read(log);
    assert_eq!(outcome.calls_in_short(), "+8 1:+16 8>80 1:-16");
    assert_eq!(outcome.imported.summary.unknown_blocks, 0);
}

#[test]
fn a_valgrind_result_finds_its_call_past_other_text() {
    let log = "starting\n--7-- malloc(8)hello\n = 0x10\n\
               --7-- realloc(0x10,9)Warning: set address range perms\n--7--  = 0x20\n";
    assert_eq!(read(log).calls_in_short(), "+8 8>9");
}

#[test]
fn a_csapp_count_may_be_off_by_one() {
    for (stated, truncated) in [(1, false), (3, false), (4, true)] {
        let outcome = read(format!("0\n1\n{stated}\n1\na 0 8\nf 0\n"));
        assert_eq!(outcome.imported.summary.truncated, truncated);
        assert!(outcome.remarks().contains(&format!("states {stated} calls, but there are 2")));
    }
}

#[test]
fn a_csapp_call_without_a_size_has_the_one_before() {
    let start = "0\n4\n6\n0\na 0 40\na 1 \nr 0 64\nf 1\na 2\n";
    let outcome = read(format!("{start}r 2\n"));
    assert_eq!(outcome.calls_in_short(), "+40 +40 40>64 -40 +64 64>64");
    assert!(outcome.remarks().contains("lab's driver: 3"), "{}", outcome.remarks());
    let cut = read(format!("{start}a 3 "));
    assert!(cut.calls_in_short().ends_with("-40 +64") && cut.imported.summary.truncated);
}

#[test]
fn a_pin_result_answers_the_call_before_it_though_others_have_none() {
    let log = "malloc(0x300)\nmalloc(0x20)\nfree(0x7f00)\nmalloc(0x18)\nmalloc(0x18)\nreturns 0x10\n\
               returns 0x10\nmalloc(0x64)\nmalloc(0x40)\nreturns 0x30\nfree(0x10)\n";
    let outcome = read(log);
    assert_eq!(outcome.calls_in_short(), "+24 +64 -24");
    assert!(outcome.remarks().contains("no result for them: 3"), "{}", outcome.remarks());
}

/// The log is valgrind 3.27.1's own. Its program calls each allocating function and operator, some
/// also with arguments that they refuse.
#[test]
fn a_real_log_of_every_entry_point_is_read() {
    let outcome = read(include_str!("../logs/valgrind-3.27.txt"));
    assert_eq!(
        outcome.calls_in_short(),
        "+72704 +1 -1 +2z -2 +3 3>4 4>5 -5 +6/64 -6 +8/128 -8 +256/32 -256 \
         +10 -10 +11 -11 +12 -12 +13 -13 +14 -14 +15 -15 +16/64 -16 +128/64 -128 +18/64 -18 \
         +19/64 -19 +256/64 -256 +21/64 -21 +22 -22"
    );
    assert_eq!(
        outcome.imported.remarks,
        [
            "calls of valloc left out because the log has no size for them: 1",
            "frees and reallocations of unknown blocks: 1"
        ]
    );
}

#[test]
fn each_release_of_valgrind_means_the_same_by_its_aligned_calls() {
    for call in [
        "memalign(al 64, size 256)",
        "memalign(alignment 64, size 256)",
        "posix_memalign(al 3, size 7)\n--7--  = 0\n--7-- posix_memalign(al 64, size 256)\n--7-- ",
        "aligned_alloc(al 64, size 256)",
        "aligned_alloc(3, 7) = 0\n--7-- aligned_alloc(64, 256)",
        "posix_memalign(0x1FFF0004C8, 64, 256)free(0x0)\n--7-- ",
        "_ZnwmSt11align_val_t(size 256, al 64)",
        "_ZnwmSt11align_val_t(256, 64)",
    ] {
        let outcome =
            read(format!("--7-- {call} = 0x40\n--7-- free_aligned_sized(0x40, 256, 64)\n"));
        assert_eq!(
            (outcome.calls_in_short().as_str(), outcome.remarks().as_str()),
            ("+256/64 -256", ""),
            "{call}"
        );
    }
}

#[test]
fn a_programs_output_hides_none_of_valgrinds_calls() {
    let log = "42\n--7-- malloc(8) = 0x10\n**1**--7-- malloc(9) = 0x20\n###--7-- free(0x10)\n";
    assert_eq!(read(log).calls_in_short(), "+8 +9 -8");
}

#[test]
fn valgrind_is_followed_through_a_wrapper_and_to_its_summary() {
    let log = "==7== Using Valgrind-3.19.0\n==7== Command: env ./app\n--7-- malloc(1) = 0x10\n\
               --7-- free(0x10)\n==7== Command: ./app\n--7-- malloc(8) = 0x10\n";
    let cut = read(log);
    assert!(cut.calls_in_short() == "+8" && cut.imported.summary.truncated);
    assert!(cut.remarks().contains("left out 7 (2 calls of \"env\")"), "{}", cut.remarks());
    assert!(!read(format!("{log}==7== HEAP SUMMARY:\n")).imported.summary.truncated);
}

#[test]
fn times_and_the_ends_of_threads_are_kept() {
    let timeline = |log: &str| {
        let exported = read(log).exported;
        let kept =
            |line: &&str| ["time", "exit", "malloc", "free"].iter().any(|it| line.starts_with(it));
        exported.lines().filter(kept).collect::<Vec<_>>().join(", ")
    };
    let android = "7: malloc 0x10 8 5000000 5001000\n9: free 0x10 7000000 7001000\n9: thread_done 0x0 9001000\n";
    assert_eq!(timeline(android), "malloc 0 0 8 0, time 2000, free 1 0 8, time 4000, exit 1");
    let valgrind = "--00:00:00:00.500 7-- malloc(8) = 0x10\n--00:00:01:00.250 7-- free(0x10)\n";
    assert_eq!(timeline(valgrind), "malloc 0 0 8 0, time 59750000, free 0 0 8");
    let heaptrack = "v 10400 3\n+ 8 0 10\nc a\n- 10\nc 14\n";
    assert_eq!(timeline(heaptrack), "malloc 0 0 8 0, time 10000, free 0 0 8, time 20000");
}
