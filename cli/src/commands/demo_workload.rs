//! The program that the demo records: the embedded SQLite, parsing one INSERT at a time.

use anyhow::{Result, ensure};
use rand::prelude::*;
use rusqlite::Connection;

use crate::arguments::WorkloadArguments;
use crate::output::print;

pub fn run(arguments: &WorkloadArguments) -> Result<()> {
    ensure!(
        !arguments.expect_generated || malloc_is_generated(),
        "the generated allocator did not take over malloc"
    );
    let database = Connection::open_in_memory()?;
    database.execute_batch(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);
         CREATE INDEX by_customer ON orders (customer);",
    )?;
    let mut random = StdRng::seed_from_u64(arguments.seed);
    for _ in 0..arguments.rows {
        let (customer, cents) = (random.random_range(0..5000), random.random_range(0..100_000));
        let note = "x".repeat(random.random_range(10..200));
        database.execute_batch(&format!(
            "INSERT INTO orders VALUES (NULL, {customer}, {cents}, '{note}')"
        ))?;
    }
    let answer: String = database.query_row(
        "SELECT format('%d orders from %d customers, %d cents in all; integrity check: %s.',
                       count(*), count(DISTINCT customer), sum(cents), (SELECT * FROM pragma_integrity_check))
         FROM orders",
        [],
        |row| row.get(0),
    )?;
    print(&format!("{answer}\n"))
}

fn malloc_is_generated() -> bool {
    // SAFETY: both names end in NUL, and the addresses are only compared.
    let [in_use, generated] = [c"malloc", c"heapsmith_malloc"]
        .map(|name| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) });
    in_use == generated
}
