//! The end of each `--help`.

const GENERAL: &str = "Examples:
  heapsmith demo
  heapsmith tune -o tuned -- ./app input
  heapsmith help tune

Exit codes:
  0  Success. `record` exits as its program did.
  1  An error.
  2  Wrong usage.
  3  `check` found the design stale, or `diff` the heap grown.
  4  `bench` or `tune` flagged an allocator.";

/// Each starts with its command.
const EXAMPLES: &[&str] = &[
    "tune -o tuned -- sqlite3 :memory: '.read workload.sql'",
    "tune -o tuned --goal memory --train yesterday.hst -- ./app input",
    "tune -o tuned --drive 'redis-benchmark -p 6399 -q -t set' --metric '([0-9.]+) requests per' -- redis-server --bind 127.0.0.1 --port 6399 --save ''",
    "tune -o tuned --tracer qemu --build 'make L=$HEAPSMITH_LIBRARY' --expect 'sum: 42' -- qemu-system-x86_64 -m 512 -nographic -kernel build/app",
    "bench -- ./app input",
    "bench --allocators current,mimalloc,lib:tuned/libheapsmith_alloc.so --rounds 30 -- ./app input",
    "bench --drive './client' --metric 'p99: ([0-9.]+)' --lower-is-better --report bench.html -- ./server",
    "demo -o demo",
    "record -o app.hst -- ./app input",
    "record -o redis.hst --drive 'redis-benchmark -p 6399 -q -t set' -- redis-server --bind 127.0.0.1 --port 6399 --save ''",
    "record --accesses sampled -o app.hst -- ./app input",
    "record --pid 1234 --duration 30s -o window.hst",
    "record --paused -- redis-server redis.conf",
    "recorder --target unikraft -o recorder",
    "cc -O2 app.c -o app",
    "c++ --marks allocator/heapsmith_marks.txt -O2 app.cpp -o app",
    "doctor --build",
    "import heaptrack.app.1234.zst -o app.hst",
    "export app.hst -o app.txt",
    "export app.hst --format pprof --at end -o heap.pb.gz",
    "explain app.hst --report why.html",
    "explain app.hst --at 90s --allocators jemalloc,glibc --json",
    "diff yesterday.hst today.hst --threshold 10%",
    "info app.hst --top 20 --wrapper my_alloc",
    "compare app.hst --max-heap 64MiB --report report.html",
    "compare app.hst --allocators glibc,tlsf,lib:./mine.so --machine host,host+vm",
    "allocators --json",
    "place app.hst --allocator tlsf",
    "generate pipeline --threads 4 --size 4KiB -o pipeline.hst",
    "reproduce -o traces",
    "machine host",
    "synth app.hst -o allocator",
    "synth app.hst --goal memory --target unikraft -o heap",
    "synth allocator/design.toml -o allocator",
    "check allocator/design.toml today.hst",
    "least-ram --expect ready -- qemu-system-x86_64 -m 512 -nographic -kernel app",
    "completions bash",
    "man -o man1",
];

pub(super) fn added_to(grammar: clap::Command) -> clap::Command {
    grammar.after_help(GENERAL).mut_subcommands(|command| {
        let own = EXAMPLES.iter().filter(|line| line.split(' ').next() == Some(command.get_name()));
        let lines: String = own.map(|line| format!("\n  heapsmith {line}")).collect();
        if lines.is_empty() { command } else { command.after_help(format!("Examples:{lines}")) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arguments::Arguments;

    #[test]
    fn every_command_has_examples_and_they_all_parse() {
        for command in Arguments::grammar().get_subcommands().filter(|it| !it.is_hide_set()) {
            assert!(command.get_after_help().is_some(), "{command}");
        }
        for line in EXAMPLES {
            let words = shlex::split(&format!("heapsmith {line}")).unwrap();
            Arguments::grammar().try_get_matches_from(words).expect(line);
        }
    }
}
