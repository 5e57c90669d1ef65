//! The programs on which the simulator is validated, each recorded under glibc with DynamoRIO.

use std::path::PathBuf;

use anyhow::Result;
use heapsmith_bench::Plan;
use heapsmith_simulator::Contender;
use tempfile::TempDir;

use crate::commands::{heapsmith, output_of, plan_of, within};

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
    let record = |(name, setup, command): (&'static str, &str, _)| {
        let subject = Subject { name, folder: tempfile::tempdir()?, command };
        let script = format!(
            "cc -O2 -fno-builtin -shared -fPIC \"$INPUTS/one_list.c\" -o one_list.so; {setup}"
        );
        output_of(&mut within(subject.folder.path(), &["sh", "-ec", &script])?)?;
        for accesses in ["all", "sampled"] {
            let trace = format!("{accesses}.hst");
            let recorder = [heapsmith(), "record", "--accesses", accesses, "-o", &trace];
            subject.plan(&recorder)?.run_once(&Contender::current())?;
        }
        Ok(subject)
    };
    PROGRAMS.into_iter().map(record).collect()
}

impl Subject {
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// For the program as the last arguments of `wrapper`.
    pub fn plan(&self, wrapper: &[&str]) -> Result<Plan> {
        let mut command = within(self.folder.path(), &[wrapper, self.command].concat())?;
        Ok(plan_of(command.env("PYTHONMALLOC", "malloc").env("PYTHONHASHSEED", "0")))
    }
}
