//! The optimiser follows the trace, and `design.toml` holds its result.

mod support;

use heapsmith_synth::{Design, Goal, SizeClass};
use heapsmith_trace::ThreadId;
use rand::prelude::*;
use support::{design_for, design_for_calls, write_uses};

fn class_for(design: &Design, size: u32) -> Option<SizeClass> {
    design.classes.iter().copied().find(|class| (class.from..=class.bytes).contains(&size))
}

#[test]
fn common_sizes_get_exact_classes_and_rare_ones_none() {
    for (dense, hot) in [(4368, 48_000), (3008, 20_016), (720, 1504)] {
        let design = design_for(
            &[(dense.into(), 2000, 1), (hot.into(), 1, 50_000), (9000, 1, 1)],
            Goal::Balanced,
        );
        assert_eq!([dense, hot].map(|size| class_for(&design, size).unwrap().bytes), [dense, hot]);
        assert_eq!(class_for(&design, 9000), None);
    }
}

#[test]
fn a_rare_size_shares_the_class_of_a_common_neighbour() {
    let design = design_for(&[(500, 1, 1), (528, 500, 1)], Goal::Balanced);
    assert_eq!(class_for(&design, 500).unwrap().bytes, 528);
}

#[test]
fn the_cache_is_as_deep_as_the_programs_bursts() {
    let cached = |burst| {
        class_for(
            &design_for(&[(8 << 20, 1, 1), (512, burst, 100_000 / burst)], Goal::Balanced),
            512,
        )
        .unwrap()
        .cached_blocks
    };
    assert!(cached(2) <= 16);
    // With room for what a refill brings too many.
    assert_eq!([120, 200].map(cached), [256, 512]);
}

#[test]
fn threads_that_stay_get_shorter_lists_than_threads_that_take_turns() {
    let cached = |do_threads_end: bool| {
        let design = design_for_calls(Goal::Balanced, |writer| {
            for thread in (0..8).map(ThreadId) {
                write_uses(writer, thread, &[(2048, 40, 100), (64, 1, 10_000)]);
                if do_threads_end {
                    writer.end_thread(thread).unwrap();
                }
            }
        });
        class_for(&design, 2048).unwrap().cached_blocks
    };
    let [staying, in_turns] = [false, true].map(cached);
    assert!(staying * 2 <= in_turns, "{staying}, {in_turns}");
}

#[test]
fn objects_that_come_and_go_in_waves_get_larger_spans_than_those_that_stay() {
    let span_kib =
        |uses: &[_]| class_for(&design_for(uses, Goal::Balanced), 3024).unwrap().span_kib;
    let staying = span_kib(&[(3024, 600, 1), (64, 1, 1_000_000)]);
    let in_waves = span_kib(&[(3024, 600, 500), (64, 1, 1_000_000)]);
    assert!(staying <= 9 && in_waves >= 3 * staying, "{staying}, {in_waves}");
}

#[test]
fn the_goal_decides_a_close_case() {
    let uses = [(24, 50_000, 2), (60_000, 1, 300)];
    let has_class = |goal| class_for(&design_for(&uses, goal), 60_000).is_some();
    assert_eq!([has_class(Goal::Speed), has_class(Goal::Memory)], [true, false]);
}

#[test]
fn retention_covers_a_dip_that_is_refilled() {
    let design = design_for(&[(3 << 20, 2, 50)], Goal::Balanced);
    assert_eq!(design.retained_kib, 7680);
}

#[test]
fn any_profile_gives_a_sound_design_that_survives_its_file() {
    let mut random = StdRng::seed_from_u64(11);
    for sizes in [1, 2, 10, 100, 3000] {
        let uses: Vec<_> = (0..sizes)
            .map(|_| {
                (
                    random.random::<u64>() >> random.random_range(45..64),
                    random.random_range(1..40),
                    random.random_range(1..4),
                )
            })
            .collect();
        for goal in [Goal::Balanced, Goal::Speed, Goal::Memory] {
            let design = design_for(&uses, goal);
            assert_eq!(Design::from_toml(&design.to_toml()).unwrap(), design);
            assert!((1..=1024).all(|size| class_for(&design, size).is_some()));
        }
    }
}

/// Format 1, which must always open.
const STORED: &str = "format = 1
direct_kib = 1024
retained_kib = 2048
scavenge_kib = 64
arenas = 8
huge_pages = false
classes = [
  { from = 1, bytes = 16, first_span_kib = 1, span_kib = 7, cached_blocks = 64 },
  { from = 4097, bytes = 4368, first_span_kib = 5, span_kib = 30, cached_blocks = 4 },
]
";

#[test]
fn a_design_saved_on_windows_reads_the_same() {
    let design = Design::from_toml(STORED).unwrap();
    assert_eq!((design.arenas, design.classes[1].span_kib), (8, 30));
    assert_eq!(
        Design::from_toml(&format!("\u{feff}{}", STORED.replace('\n', "\r\n\r\n"))).unwrap(),
        design
    );
}

#[test]
fn an_unsound_edit_is_refused_with_the_reason() {
    let edits = [
        ("format = 1", "format = 2\nnovel = 1", "format 2"),
        ("arenas = 8", "arenas = 0", "arenas is 0"),
        ("arenas = 8", "arenas = 8\nalignment = 4", "must be 8 or 16"),
        ("arenas = 8", "arenas = 8\npopulated_kib = 4096", "populated_kib is 4096"),
        (
            "classes = [\n  { from = 1, bytes = 16",
            "alignment = 8\nclasses = [{ from = 1, bytes = 24",
            "serves a multiple of 16",
        ),
        ("arenas = 8", "arenaz = 8", "unknown field `arenaz`"),
        ("direct_kib = 1024", "direct_kib = 99999", "direct_kib"),
        ("bytes = 16,", "bytes = 24,", "multiple of 16"),
        ("bytes = 16,", "bytes = 0,", "`from` must not be above"),
        ("from = 4097", "from = 1", "class before it"),
        ("from = 4097", "from = 4100", "one more than"),
        ("first_span_kib = 5", "first_span_kib = 4", "too small"),
        ("span_kib = 30", "span_kib = 4294967295", "at most 256"),
    ];
    for (old, new, reason) in edits {
        let error = format!("{:#}", Design::from_toml(&STORED.replace(old, new)).unwrap_err());
        assert!(error.contains(reason), "{new}: {error}");
    }
}

#[test]
fn a_goal_is_read_in_any_letter_case() {
    let text = design_for(&[(24, 1, 1)], Goal::Speed).to_toml();
    let with = |goal: &str| Design::from_toml(&text.replace("\"speed\"", &format!("{goal:?}")));
    assert_eq!(with("MEMORY").unwrap().goal, Goal::Memory);
    assert!(with("fast").unwrap_err().to_string().contains("unknown goal \"fast\""));
}
