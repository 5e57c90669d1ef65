//! `cargo install`, and the result at work away from its source.

use std::path::Path;

use crate::support::{HEAPSMITH, Scratch};

const CRATES: &str = "trace sites runner tracer models simulator synth bench papers reports";

#[test]
fn installed_from_a_path_or_from_git_it_tunes_a_program_for_an_ordinary_user() {
    let scratch = Scratch::new();
    // To save minutes, the libraries that the tests were built with are reused, and ours are not optimised.
    let ours =
        CRATES.split(' ').map(|name| format!("heapsmith-{name}")).chain(["heapsmith".into()]);
    let settings = ours.flat_map(|name| {
        ["opt-level=0", "debug=false"]
            .map(|it| format!(" --config profile.dev.package.{name}.{it}"))
    });
    let install = format!(
        "CARGO_INCREMENTAL=0 '{}' install --quiet --locked --debug --target-dir target{}",
        env!("CARGO"),
        settings.collect::<String>()
    );
    let built = Path::new(HEAPSMITH).parent().unwrap().display();
    scratch.run(&format!(
        r#"source=heapsmith-install-test-$$
           mkdir -p $source target/debug
           tar -C "$REPO" --exclude=target --exclude=.git -c . | tar -C $source --no-same-owner -x
           tar -C '{built}' --format=posix --exclude='*heapsmith*' --exclude='cli-*' -c deps build .fingerprint | tar -C target/debug -x
           git -C $source init -q
           git -C $source add .
           git -C $source -c user.name=test -c user.email=test@example.invalid commit -qm test
           trap 'rm -rf $source target "${{CARGO_HOME:-$HOME/.cargo}}"/git/*/$source-*' EXIT
           {install} --root from-path --path $source/cli
           {install} --root from-git --git "file://$PWD/$source" heapsmith"#
    ));

    let run_as_user = |root: &str, arguments: &str| {
        scratch.run(&format!(
            r#"chmod a+rx .; mkdir -m 777 {root}-home; cd {root}-home
               test "$(id -u)" != 0 || as_user='setpriv --reuid=65534 --regid=65534 --clear-groups'
               "$REPO/examples/sqlite/workload.sh" 100 1 20 >input.sql
               $as_user env -i PATH=/usr/bin:/bin HOME="$PWD" CC='cc -O0' ../{root}/bin/heapsmith {arguments} \
                   -o out -- sqlite3 :memory: <input.sql
               test "$(stat -c %u out)" != 0"#
        ))
    };
    run_as_user("from-path", "record");
    let verdict = run_as_user("from-git", "tune --rounds 2 --allocators mimalloc");
    assert!(verdict.contains("generated against current (libc.so.6): "), "{verdict}");
}
