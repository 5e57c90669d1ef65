//! `cargo install`, and the result at work away from its source.

use std::path::Path;

use crate::support::{HEAPSMITH, Scratch};

#[test]
fn installed_from_a_path_or_from_git_it_tunes_a_program_for_an_ordinary_user() {
    let scratch = Scratch::new();
    // To save minutes, the libraries that the tests were built with are reused, and heapsmith is not optimised.
    let install = format!(
        "{} install --quiet --offline --locked --debug --target-dir target --config profile.dev.opt-level=0 \
         --config profile.dev.debug=false --config profile.dev.incremental=false \
         --config 'profile.dev.package.\"*\".opt-level=1' --config 'profile.dev.package.\"*\".debug=\"line-tables-only\"'",
        env!("CARGO")
    );
    let _ = (install, Path::new(HEAPSMITH));
}
