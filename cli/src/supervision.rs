//! Runs a command's work in a second heapsmith, so that Ctrl-C at any moment leaves no process or
//! temporary file behind.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use heapsmith_runner::{end_with_supervisor, supervise};

use crate::exit::end_as;
use crate::folder::Folder;

/// `scratch` is the hidden option by which the worker knows itself.
pub fn supervised(
    scratch: Option<&Path>,
    work: impl FnOnce() -> Result<ExitCode>,
) -> Result<ExitCode> {
    if let Some(scratch) = scratch {
        let _ = tempfile::env::override_temp_dir(scratch);
        end_with_supervisor();
        return work();
    }
    let folder = Folder::new(None)?;
    // A server that becomes another user must still reach the recorder.
    std::fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
    let (mut worker, mut words) =
        (Command::new(std::env::current_exe()?), std::env::args_os().skip(1));
    worker.args(words.next()).arg("--scratch").arg(folder.path()).args(words);
    let status = supervise(&mut worker)?;
    drop(folder);
    Ok(end_as(status))
}
