//! The programs on which the simulator is validated, each recorded under glibc with DynamoRIO.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{HEAPSMITH, Run, measure, output_of};

/// With the library to preload for each.
pub const PEERS: [(&str, &str); 4] = [
    ("glibc", ""),
    ("jemalloc", "libjemalloc.so.2"),
    ("mimalloc", "libmimalloc.so.2"),
    ("tcmalloc", "libtcmalloc_minimal.so.4"),
];
const QUERY: &str = "count(//part[@weight>50]) + count(//item[part]) + count(//*[contains(., 'xyz')]) + count(//@*)";

/// A name, a script that makes the input, and the command.
const PROGRAMS: [(&str, &str, &[&str]); 4] = [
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

/// Its folder has `all.hst`, `sampled.hst` and the allocator `one_list.so`.
pub struct Subject {
    pub name: &'static str,
    pub folder: TempDir,
    command: &'static [&'static str],
}

pub fn record_all() -> Result<Vec<Subject>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let record = |(name, setup, command): (&'static str, &str, _)| {
        let subject = Subject { name, folder: tempfile::tempdir()?, command };
        let script = format!(
            "cc -O2 -fno-builtin -shared -fPIC \"$INPUTS/one_list.c\" -o one_list.so; {setup}"
        );
        let folders = [
            ("EXAMPLES", root.join("../examples")),
            ("INPUTS", root.join("benches/figures/inputs")),
        ];
        output_of(
            Command::new("sh").args(["-ec", &script]).envs(folders).current_dir(&subject.folder),
        )?;
        for accesses in ["all", "sampled"] {
            subject.run(
                "",
                &[HEAPSMITH, "record", "--accesses", accesses, "-o", &format!("{accesses}.hst")],
            )?;
        }
        Ok(subject)
    };
    PROGRAMS.into_iter().map(record).collect()
}

impl Subject {
    pub fn run(&self, preload: &str, wrapper: &[&str]) -> Result<Run> {
        let settings =
            ["PYTHONMALLOC=malloc", "PYTHONHASHSEED=0", &format!("LD_PRELOAD={preload}")];
        measure(|env| env.args(settings).args(wrapper).args(self.command).current_dir(&self.folder))
    }

    /// `compare --json`, on the listed cores only.
    pub fn compare(&self, cores: &str, arguments: &[&str]) -> Result<(Run, Vec<Value>)> {
        let run = measure(|env| {
            env.args(["taskset", "-c", cores, HEAPSMITH, "compare", "--json"]);
            env.args(arguments).current_dir(&self.folder)
        })?;
        let results =
            serde_json::from_value(serde_json::from_str::<Value>(&run.output)?["results"].take())?;
        Ok((run, results))
    }
}

pub fn figure(result: &Value, name: &str) -> Result<f64> {
    result[name].as_f64().with_context(|| format!("no {name} in {result}"))
}
