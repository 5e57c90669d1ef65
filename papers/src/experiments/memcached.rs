//! A load for Memcached with memslap's defaults: keys of 64 bytes, values of 1,024, and nine gets to
//! each set.

use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

/// Their values are more than the simulated last-level cache holds.
const KEYS: u32 = 20_000;
/// Every access is recorded, about a thousand for each request.
const REQUESTS: u32 = 20_000;
const VALUE_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(60);

fn send_requests(server: &TcpStream) -> io::Result<u64> {
    let (mut out, mut random, value) =
        (BufWriter::new(server), ChaCha8Rng::seed_from_u64(1), "v".repeat(VALUE_BYTES));
    let mut gets = 0;
    for request in 0..KEYS + REQUESTS {
        let key = if request < KEYS { request } else { random.random_range(0..KEYS) };
        if request < KEYS || random.random_ratio(1, 10) {
            write!(out, "set {key:064} 0 0 {VALUE_BYTES}\r\n{value}\r\n")?;
        } else {
            write!(out, "get {key:064}\r\n")?;
            gets += 1;
        }
    }
    write!(out, "quit\r\n")?;
    out.flush().map(|()| gets)
}

/// Stores every key at a server on loopback, and then uses them at random.
pub fn load_memcached(port: u16) -> Result<()> {
    let server =
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).context("cannot reach memcached")?;
    server.set_read_timeout(Some(PATIENCE))?;
    server.set_write_timeout(Some(PATIENCE))?;
    let (gets, received) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| send_requests(&server));
        let received = io::copy(&mut &server, &mut io::sink());
        (sender.join().expect("sending does not panic"), received)
    });
    ensure!(received? >= gets? * VALUE_BYTES as u64, "memcached did not return every value");
    Ok(())
}
