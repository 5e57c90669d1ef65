//! `heapsmith least-ram`.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;
use heapsmith_tracer::{GuestCheck, Precision, Trial, least_ram};
use serde_json::json;

use crate::arguments::LeastRamArguments;
use crate::output::{print, tell};

pub fn run(arguments: &LeastRamArguments) -> Result<()> {
    let mut check = GuestCheck::default();
    (check.expect, check.client) = (arguments.expect.clone(), arguments.check.clone());
    check.patience = arguments.patience.map_or(check.patience, Duration::from_secs);
    check.boots = arguments.boots;
    let trials = RefCell::new(Vec::new());
    let kib = least_ram(
        &arguments.command,
        &check,
        Precision::Whole,
        &|Trial { kib, failure, .. }| {
            let mib = kib >> 10;
            tell(&format!("{mib} MiB: {}", failure.as_deref().unwrap_or("passed")));
            trials.borrow_mut().push(json!({ "mib": mib, "failure": failure }));
        },
    )?;
    let mib = kib >> 10;
    print(&if arguments.json {
        format!("{:#}\n", json!({ "least_ram_mib": mib, "trials": trials.into_inner() }))
    } else {
        format!("The least RAM that passes is {mib} MiB.\n")
    })
}
