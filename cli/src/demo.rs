//! `heapsmith demo`: the whole job, as the commands that a user would type.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use heapsmith_simulator::{Basis, Contender};
use heapsmith_synth::LIBRARY_FILE;
use heapsmith_tracer::DynamoRio;

use crate::arguments::DemoArguments;
use crate::compare::lineup;
use crate::folder::Folder;
use crate::{demo_misses, print};

const TRAINING: [&str; 3] = ["demo-workload", "30000", "1"];
const HELD_OUT: [&str; 3] = ["demo-workload", "50000", "2"];
/// Short, since every access is recorded.
const WITH_ACCESSES: [&str; 3] = ["demo-workload", "500", "3"];
/// Those that Unikraft can be built with.
const MODELS: [&str; 4] = ["tlsf", "bbuddy", "tinyalloc", "region"];

pub fn run(arguments: &DemoArguments) -> Result<()> {
    let folder = Folder::new(arguments.output.as_deref())?;
    let program = std::env::current_exe()?;
    let heapsmith = || {
        let mut command = Command::new(&program);
        command.current_dir(folder.path());
        command
    };
    let record = |trace: &str, workload: [&str; 3]| {
        capture(heapsmith().args(["record", "-o", trace, "--"]).arg(&program).args(workload))
    };
    let library = Path::new("./allocator").join(LIBRARY_FILE);

    print("1. Record SQLite on two different inputs.\n")?;
    record("training.hst", TRAINING)?;
    let expected = record("held-out.hst", HELD_OUT)?;

    print("\n2. Generate an allocator from the first.\n")?;
    let generated = capture(heapsmith().args(["synth", "training.hst", "-o", "allocator"]))?;
    print(generated.split_inclusive('\n').next().unwrap_or_default())?;

    print("\n3. Compare it with the others on the second.\n")?;
    let installed = lineup(&[])?.contenders;
    let others: Vec<&str> = installed
        .iter()
        .filter(|other| other.basis() == Basis::Measured)
        .map(Contender::name)
        .chain(MODELS)
        .collect();
    let allocators = format!("lib:{},{}", library.display(), others.join(","));
    print(&capture(heapsmith().args([
        "compare",
        "held-out.hst",
        "--report",
        "report.html",
        "--allocators",
        &allocators,
    ]))?)?;

    print("\n4. Simulate the caches, with every access of a short run.\n")?;
    let accesses = folder.path().join("accesses.hst");
    if DynamoRio::find().is_ok_and(|tracer| tracer.is_built()) {
        let options = ["record", "--accesses", "all", "-o", "accesses.hst", "--"];
        capture(heapsmith().args(options).arg(&program).args(WITH_ACCESSES))?;
    } else {
        print(demo_misses::unpack_stored(&accesses)?)?;
    }
    let generated = Contender::library("generated", &folder.path().join(&library))?;
    let mut contenders = vec![generated];
    contenders.extend(installed.iter().filter(|it| it.basis() == Basis::Measured).cloned());
    contenders.extend(Contender::parse_list(&MODELS.join(","))?);
    print(&demo_misses::table(&accesses, &contenders)?)?;

    print("\n5. Run SQLite on it.\n")?;
    let actual =
        capture(heapsmith().args(HELD_OUT).arg("--expect-generated").env("LD_PRELOAD", &library))?;
    ensure!(
        actual == expected,
        "SQLite answered\n{actual}on the generated allocator, and\n{expected}without it"
    );
    print(&format!(
        "{actual}Verified: the generated malloc took over, and the answers are the same.\n\n"
    ))?;
    print(&match &arguments.output {
        Some(folder) => {
            format!("The traces, the allocator and report.html are in {}.\n", folder.display())
        }
        None => "To keep the files and read the generated C, add: -o DIR\n".to_owned(),
    })
}

fn capture(step: &mut Command) -> Result<String> {
    let output = step.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the demo stopped at a step that failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
