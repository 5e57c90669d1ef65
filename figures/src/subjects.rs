//! The programs on which the simulator is validated, each recorded under glibc with DynamoRIO.

use std::path::PathBuf;

use anyhow::Result;
use heapsmith_bench::Plan;
use heapsmith_simulator::Contender;
use heapsmith_synth::{Request, Requirements, Selection, Synthesis, Target};
use heapsmith_trace::Trace;
use tempfile::TempDir;

use crate::commands::{heapsmith, output_of, plan_of, within};

const QUERY: &str = "count(//part[@weight>50]) + count(//item[part]) + count(//*[contains(., 'xyz')]) + count(//@*)";

const GROUPING: &str = "map(.lines[]) | group_by(.article) | map(length) | max";

/// A name, a script that makes the input, and the command.
pub type Program = (&'static str, &'static str, &'static [&'static str]);

/// For misses and speed. The estimate of run time was fitted to these too.
pub const PROGRAMS: [Program; 4] = [
    (
        "SQLite",
        "\"$EXAMPLES/sqlite/workload.sh\" 20000 2 120 >in.sql",
        &["sqlite3", ":memory:", ".read in.sql"],
    ),
    ("CPython", "cp \"$INPUTS/parse.py\" .", &["/usr/bin/python3", "parse.py", "0", "10"]),
    (
        "xmllint",
        "awk -v items=20000 -f \"$INPUTS/catalogue.awk\" >in.xml",
        &["xmllint", "--xpath", QUERY, "in.xml"],
    ),
    ("Lua", "cp \"$INPUTS/graph.lua\" .", &["lua5.4", "graph.lua", "40000", "8"]),
];

/// The others that it was fitted to.
pub const FITTED: [Program; 4] = [
    ("records", "cc -O2 \"$INPUTS/records.c\" -o records", &["./records", "300000", "3000000"]),
    (
        "jq",
        "awk -v orders=8000 -v seed=3 -f \"$INPUTS/orders.awk\" >in.json",
        &["jq", GROUPING, "in.json"],
    ),
    (
        "LibSass",
        "awk -v parts=150 -v seed=3 -f \"$INPUTS/theme.awk\" >in.scss",
        &["sassc", "in.scss"],
    ),
    (
        "Uncrustify",
        "cat /usr/include/llvm-*/llvm/ADT/AP*.h >in.cpp",
        &["uncrustify", "-q", "-c", "-", "-f", "in.cpp"],
    ),
];

/// No rule or constant of the simulator was chosen by these. Each has one thread, as `one_list` needs.
pub const HELD_OUT: [Program; 8] = [
    (
        "Perl",
        "cp \"$INPUTS/index.pl\" .; cat /usr/lib/python3.*/*.py | head -c 700000 >in.txt",
        &["/usr/bin/perl", "index.pl", "in.txt"],
    ),
    (
        "gawk",
        "cp \"$INPUTS/pairs.awk\" .; cat /usr/lib/python3.*/*.py | head -c 1500000 >in.txt",
        &["gawk", "-f", "pairs.awk", "in.txt"],
    ),
    (
        "Ruby",
        "cp \"$INPUTS/ledger.rb\" .; awk -v orders=4000 -v seed=3 -f \"$INPUTS/orders.awk\" >in.json",
        &["ruby", "ledger.rb", "in.json"],
    ),
    (
        "Xalan",
        "cp \"$INPUTS/report.xsl\" .; awk -v items=2000 -v seed=3 -f \"$INPUTS/catalogue.awk\" >in.xml",
        &["Xalan", "in.xml", "report.xsl"],
    ),
    ("Bash", "cp \"$INPUTS/words.bash\" .", &["bash", "words.bash"]),
    (
        "Z3",
        "awk -v jobs=20 -v machines=8 -v seed=3 -f \"$INPUTS/schedule.awk\" >in.smt2",
        &["z3", "in.smt2"],
    ),
    (
        "Cppcheck",
        "cat /usr/include/llvm-*/llvm/ADT/Interval*.h >in.cpp",
        &["cppcheck", "--enable=style", "--max-configs=1", "in.cpp"],
    ),
    (
        "Yosys",
        "awk -v stages=10 -v seed=3 -f \"$INPUTS/datapath.awk\" >in.v",
        &[
            // Without a home it keeps no history of commands.
            "env",
            "-u",
            "HOME",
            "yosys",
            "-q",
            "-p",
            "read_verilog in.v; proc; opt; techmap; opt -fast; tee -o /dev/stdout stat",
        ],
    ),
];

/// These came after the intervals had been set by the others.
pub const BLIND: [Program; 4] = [
    (
        "PHP",
        "cp \"$INPUTS/accounts.php\" .",
        &["env", "USE_ZEND_ALLOC=0", "php", "-n", "accounts.php"],
    ),
    (
        "xsltproc",
        "cp \"$INPUTS/report.xsl\" .; awk -v items=10000 -v seed=3 -f \"$INPUTS/catalogue.awk\" >in.xml",
        &["xsltproc", "report.xsl", "in.xml"],
    ),
    ("CMake", "cp \"$INPUTS/targets.cmake\" .", &["cmake", "-P", "targets.cmake"]),
    ("Ctags", "cat /usr/include/llvm-*/llvm/[IS]*/*.h >in.cpp", &["ctags", "-x", "in.cpp"]),
];

/// Its folder has `all.hst`, perhaps `sampled.hst`, and the allocator `one_list.so`.
pub struct Subject {
    pub name: &'static str,
    pub folder: TempDir,
    command: &'static [&'static str],
}

impl Subject {
    /// Records it with each of these kinds of `--accesses`.
    pub fn of((name, setup, command): Program, kinds: &[&str]) -> Result<Self> {
        let subject = Self { name, folder: tempfile::tempdir()?, command };
        let script = format!(
            "cc -O2 -fno-builtin -shared -fPIC \"$INPUTS/one_list.c\" -o one_list.so; {setup}"
        );
        output_of(&mut within(subject.folder.path(), &["sh", "-ec", &script])?)?;
        for accesses in kinds {
            let trace = format!("{accesses}.hst");
            let recorder = [heapsmith(), "record", "--accesses", accesses, "-o", &trace];
            subject.plan(&recorder)?.run_once(&Contender::current())?;
        }
        Ok(subject)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What `synth --finalist 1` makes of the sampled trace.
    pub fn synthesis(&self) -> Result<Synthesis> {
        let mut request = Request::new(Requirements::new(None, None, Target::Linux));
        request.selection = Selection::Finalist(0);
        request.run(vec![Trace::open(&self.file("sampled.hst"))?], Vec::new(), &|_, _| ())
    }

    /// For the program as the last arguments of `wrapper`.
    pub fn plan(&self, wrapper: &[&str]) -> Result<Plan> {
        let mut command = within(self.folder.path(), &[wrapper, self.command].concat())?;
        Ok(plan_of(
            command
                .env("PYTHONMALLOC", "malloc")
                .env("PYTHONHASHSEED", "0")
                .env("PERL_HASH_SEED", "0")
                .env("LC_ALL", "C"),
        ))
    }
}
