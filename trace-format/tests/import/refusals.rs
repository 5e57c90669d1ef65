//! A log that cannot be read for certain is refused with the line and the cause.

use heapsmith_trace::{ImportOptions, LogFormat};

use crate::saving::zip;
use crate::support::try_read;

fn refusal(log: impl AsRef<[u8]>) -> String {
    try_read(log, &ImportOptions::default()).unwrap_err()
}

#[test]
fn a_bad_line_is_named() {
    let cases = [
        ("hello\nworld\n", 1, "no format that heapsmith knows"),
        ("1: malloc 0x10 8\n\n1: malloc 0x20 lots\n", 3, "expected `TID: malloc PTR SIZE`"),
        ("1: malloc 0x10 -8\n", 1, "expected"),
        ("1: malloc 0x10 18446744073709551616\n", 1, "expected"),
        ("1: calloc 0x10 4294967296 4294967296\n", 1, "over the limit of 2^56"),
        ("1: memalign 0x10 18446744073709551615 8\n", 1, "over the limit of 2^47"),
        ("1: malloc 0x10 8\n--7-- free(0x10)\n", 2, "expected"),
        ("v 10400 4\n", 1, "known up to 3"),
        ("v 10400 3\na 8 0\n+ 1\n", 3, "no earlier line defines"),
        ("v 10400 3\nt 10 1\n", 2, "no earlier line defines"),
        ("= Start\n> 0x10 0x8\n", 2, "no `<` line precedes"),
        ("= Start\n< 0x10\n- 0x20\n", 3, "expected `> NEW SIZE`"),
        ("--7-- malloc(8) = 0x10\n--7-- malloc(eight) = 0x20\n", 2, "expected a call"),
        ("1 1 malloc(8)=#1\n1 1 mmap(8)=#2\n", 2, "expected `PID TID"),
        ("100\n1\na 0 8\n", 3, "four header lines"),
        ("0\n1\n1\n0\na 0\n", 5, "expected `a ID SIZE`"),
        ("--7-- memalign(al 64, 100) = 0x40\n", 1, "expected a call"),
        ("heapsmith-text 3\n", 1, "newer heapsmith"),
        ("heapsmith-text 1\nmalloc 0 0 8 1\n", 2, "no earlier line defines"),
        ("heapsmith-text 1\nunmap 0 0 4096\n", 2, "not live"),
        ("heapsmith-text 1\nend\nfree 0 0 8\n", 3, "follows the `end` line"),
    ];
    for (log, line, cause) in cases {
        let message = refusal(log);
        assert!(
            message.contains(&format!("line {line} (")) && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn an_ambiguous_line_is_read_only_on_request() {
    let cases = [
        ("1: malloc 0x10 8\n1: malloc 0x10 9\n", 2, "already live", "+8 -8 +9"),
        ("0\n1\n2\n1\na 0 8\na 0 9\n", 6, "already live", "+8 -8 +9"),
        ("= Start\n+ 0x10 0x8\n= Start\n- 0x10\n", 3, "starts again", "+8 -8"),
        ("malloc(8)\nmalloc(9)\nreturns 0x10\nreturns 0x20\n", 4, "interleaved", "+9 +8"),
        (
            "malloc(1)\nmalloc(8)\nmalloc(8)\nreturns 0x10\nreturns 0x20\n",
            5,
            "interleaved",
            "+8 +8",
        ),
        ("malloc(8)\nreturns 0x10\nreturns 0x20\n", 3, "no malloc awaits", "+8"),
        ("--7-- malloc(8)malloc(9)malloc(1) = 0x10\n--7--  = 0x20\n", 2, "interleaved", "+1 +8"),
    ];
    let mut guessing = ImportOptions::default();
    guessing.guess = true;
    for (log, line, cause, calls_in_short) in cases {
        let message = refusal(log);
        for part in [&format!("line {line} ("), cause, "--guess"] {
            assert!(message.contains(part), "{message}");
        }
        assert_eq!(try_read(log, &guessing).unwrap().calls_in_short(), calls_in_short);
    }
}

#[test]
fn a_file_that_is_no_log_is_refused() {
    let one = "1: malloc 0x10 8\n";
    let cases: [(&[u8], &str); 8] = [
        (b"1: malloc 0x10 8\r1: free 0x10\r", "end in CR alone"),
        (b"\r\n\n", "it is empty"),
        (b"==7== Memcheck\n==7== Command: ./app\n", "--trace-malloc=yes"),
        (b"\x89HST\r\n\x1a\n", "a trace already"),
        (b"\xfd7zXZ\0", "xz and bzip2 are not read"),
        (b"\x1f\x8bnot gzip at all", "cannot read the log"),
        (&zip(&[("a.txt", one), ("b.txt", one)]), "several files, such as `a.txt` and `b.txt`"),
        (&zip(&[("a.txt", one)])[..60], "the zip is cut"),
    ];
    for (bytes, cause) in cases {
        let message = refusal(bytes);
        assert!(message.contains(cause), "{message}");
    }
    let mut options = ImportOptions::default();
    options.format = Some(LogFormat::Pin);
    assert!(try_read(one, &options).unwrap_err().contains("expected `malloc(SIZE)`"));
}
