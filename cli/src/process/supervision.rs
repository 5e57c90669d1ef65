//! Runs a command's work in a second process, so that Ctrl-C at any moment leaves no process or
//! temporary file behind.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use anyhow::Result;
use heapsmith_runner::cache::remove_unfinished_builds;
use heapsmith_runner::{Role, Supervision};
use heapsmith_trace::abandon_staged_files;

use crate::output::folder::Folder;
use crate::process::exit::{code_of, end_as};

/// Which programs the work starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Starts {
    /// Compilers and the like. Their `TMPDIR` is a folder that is removed afterwards.
    Tools,
    /// The user's own too, which must get the user's `TMPDIR`.
    UsersProgram,
}

/// Returns in both processes. It must be called before any thread is started.
pub fn supervised(starts: Starts, work: impl FnOnce() -> Result<ExitCode>) -> Result<ExitCode> {
    let supervision = Supervision::begin()?;
    // Without the folder, only work that needs one fails.
    let folder = Folder::new(None).ok();
    let scratch = folder.as_ref().map(|folder| folder.path().to_owned());
    // SAFETY: the caller has started no thread.
    match unsafe { supervision.split() }? {
        Role::Worker(worker) => {
            std::mem::forget(folder);
            if let Some(scratch) = &scratch {
                // A server that becomes another user must still reach the recorder.
                fs::set_permissions(scratch, Permissions::from_mode(0o711))?;
                let _ = tempfile::env::override_temp_dir(scratch);
                if starts == Starts::Tools {
                    // SAFETY: there is still only one thread.
                    unsafe { std::env::set_var("TMPDIR", scratch) };
                }
            }
            let remove_scratch = move || drop(scratch.map(fs::remove_dir_all));
            worker.run(supervision, work, abandon_staged_files, remove_scratch)
        }
        Role::Supervisor(status) => {
            drop(folder);
            if status.code().is_none() {
                remove_unfinished_builds();
            }
            Ok(end_as(status))
        }
    }
}

/// A supervised step before work that must stay in this process, which exits if the step fails.
pub fn prepare(step: impl FnOnce() -> Result<()>) {
    let supervisor = std::process::id();
    let outcome = supervised(Starts::Tools, || step().map(|()| ExitCode::SUCCESS));
    let has_succeeded = code_of(outcome) == ExitCode::SUCCESS;
    if std::process::id() != supervisor || !has_succeeded {
        std::process::exit((!has_succeeded).into());
    }
}
