//! `--report` and `--export`.

use std::path::Path;

use anyhow::{Context, Result};
use heapsmith_reports::Report;
use heapsmith_trace::{StagedFile, check_writable, write_folder};

use crate::arguments::Reporting;

fn unwritable(path: &Path) -> String {
    format!("cannot write the report {}", path.display())
}

impl Reporting {
    pub fn is_wanted(&self) -> bool {
        self.report.is_some() || self.export.is_some()
    }

    /// Fails now, rather than after the work.
    pub fn check(&self) -> Result<()> {
        if let Some(path) = &self.report {
            StagedFile::create(path).with_context(|| unwritable(path))?;
        }
        Ok(self.export.as_deref().map_or(Ok(()), check_writable)?)
    }

    /// The report is made only if it is wanted.
    pub fn write(&self, make: impl FnOnce() -> Result<Report>) -> Result<()> {
        if !self.is_wanted() {
            return Ok(());
        }
        let report = make()?.with_warnings(super::warnings());
        if let Some(path) = &self.report {
            let page = StagedFile::containing(path, report.html().as_bytes());
            page.and_then(StagedFile::commit).with_context(|| unwritable(path))?;
        }
        let Some(folder) = &self.export else { return Ok(()) };
        Ok(write_folder(folder, &report.files()?)?)
    }
}
