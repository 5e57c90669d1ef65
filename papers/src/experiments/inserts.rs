//! The thesis's SQLite benchmark.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::Connection;

/// Inserts `rows` into a new or empty database file, each in a transaction of its own.
pub fn insert_rows(database: &Path, rows: u64) -> Result<()> {
    let database = Connection::open(database).context("cannot open the database")?;
    // The guest's file was in memory, where syncing costs nothing.
    database.execute_batch(
        "PRAGMA page_size = 1024;
         PRAGMA synchronous = OFF;
         CREATE TABLE tab (id INTEGER PRIMARY KEY, text TEXT NOT NULL);",
    )?;
    Ok((0..rows)
        .try_for_each(|_| database.execute_batch("INSERT INTO tab VALUES (null, 'value')"))?)
}
