//! The pieces that valgrind writes one at a time. Each function also returns the text that is left.

use crate::import::fields::{after_0x, decimal, first_word, hex};
use crate::import::heap::{Call, NULL};

/// A time stamp and a process id fit in this.
const MAX_PREFIX_BYTES: usize = 32;

/// `--PID--` before a call, or `==PID==` or `**PID**` before a message.
pub(super) struct Prefix {
    pub process: u32,
    pub is_message: bool,
    /// With `--time-stamp=yes`.
    pub microseconds: Option<u64>,
}

pub(super) fn prefix(text: &str) -> Option<(Prefix, &str)> {
    let fence = text.get(..2).filter(|&fence| matches!(fence, "--" | "==" | "**"))?;
    let is_inside = |byte: &u8| byte.is_ascii_digit() || b":. ".contains(byte);
    let length = text[2..].bytes().take(MAX_PREFIX_BYTES).take_while(is_inside).count();
    let (inside, rest) = text[2..].split_at(length);
    let process = inside.rsplit(' ').next()?.parse().ok()?;
    let microseconds = inside.split_once(' ').and_then(|(stamp, _)| time_stamp(stamp));
    Some((Prefix { process, is_message: fence != "--", microseconds }, rest.strip_prefix(fence)?))
}

/// `DAYS:HH:MM:SS.MMM`, in microseconds.
fn time_stamp(text: &str) -> Option<u64> {
    let mut fields = text.split([':', '.']).map(|field| field.parse::<u16>().ok());
    let units = [86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000];
    units.into_iter().map(|unit| Some(unit * u64::from(fields.next()??))).sum()
}

pub(super) enum Returned {
    Address(u64),
    /// A block's usable size, or 0 from a call that refused its arguments.
    Number(u64),
}

/// `= 0x10` or `= 16`.
pub(super) fn result(text: &str) -> Option<(Returned, &str)> {
    let (value, rest) = first_word(text.strip_prefix("= ")?.trim_ascii_start());
    match after_0x(value) {
        Some(_) => Some((Returned::Address(hex(value)?), rest)),
        None => Some((Returned::Number(decimal(value)?), rest)),
    }
}

/// The name of the function, if `text` starts as a call does.
pub(super) fn function(text: &str) -> Option<&str> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (name, rest) = text.split_at(text.bytes().take(64).take_while(is_in_name).count());
    rest.starts_with('(').then_some(name)
}

/// A call that cannot change the heap is given as `free(NULL)`.
pub(super) fn call(text: &str) -> Option<(Call, &str)> {
    const NOTHING: Call = Call::Free { address: NULL };
    let name = function(text)?;
    let rest = &text[name.len() + 1..];
    let end = rest.bytes().take(128).position(|byte| byte == b')')?;
    let mut fields = rest[..end].split(',').map(str::trim_ascii);
    let fields: [Option<&str>; 4] = std::array::from_fn(|_| fields.next());
    let is_new = ["_Znw", "_Zna"].iter().any(|start| name.starts_with(start))
        || matches!(name, "__builtin_new" | "__builtin_vec_new");
    let is_free = ["_Zdl", "_Zda", "free"].iter().any(|start| name.starts_with(start))
        || matches!(name, "cfree" | "__builtin_delete" | "__builtin_vec_delete");
    let call = match (name, fields) {
        (_, [Some(address), ..]) if is_free => Call::Free { address: hex(address)? },
        (_, [Some(size), None, ..]) if is_new || name == "malloc" => Call::malloc(decimal(size)?),
        // With an invalid alignment it returns without printing a result.
        (_, [_, Some(alignment), None, _])
            if is_new && decimal(alignment).is_some_and(|it| !it.is_power_of_two()) =>
        {
            NOTHING
        }
        (_, [Some(size), Some(alignment), None, _]) if is_new => aligned(alignment, size)?,
        (
            "memalign" | "posix_memalign" | "aligned_alloc",
            [Some(alignment), Some(size), None, _],
        ) => aligned(alignment, size)?,
        ("posix_memalign", [Some(destination), Some(alignment), Some(size), None]) => {
            hex(destination).and(aligned(alignment, size))?
        }
        // On overflow, these two return without printing a result.
        ("calloc", [Some(count), Some(size), None, _]) => {
            let size = decimal(count)?.checked_mul(decimal(size)?);
            size.map_or(NOTHING, |size| Call::calloc(1, size))
        }
        ("reallocarray", [Some(address), Some(count), Some(size), None]) => {
            let (address, size) = (hex(address)?, decimal(count)?.checked_mul(decimal(size)?));
            size.map_or(NOTHING, |size| Call::Reallocate { address, size })
        }
        ("realloc" | "reallocf", [Some(address), Some(size), None, _]) => {
            Call::Reallocate { address: hex(address)?, size: decimal(size)? }
        }
        ("malloc_usable_size" | "mallinfo" | "mallinfo2", _) => NOTHING,
        _ => return None,
    };
    Some((call, &rest[end + 1..]))
}

/// Releases before 3.27 label the two numbers.
fn aligned(alignment: &str, size: &str) -> Option<Call> {
    let labelled = alignment.strip_prefix("al ").or(alignment.strip_prefix("alignment "));
    let (alignment, size) = labelled.zip(size.strip_prefix("size ")).unwrap_or((alignment, size));
    Some(Call::memalign(decimal(alignment)?, decimal(size)?))
}

/// Splits at spaces, except those that a backslash protects.
pub(super) fn command(text: &str) -> Vec<String> {
    let (mut arguments, mut argument, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            ' ' => arguments.push(std::mem::take(&mut argument)),
            '\\' => argument.push(characters.next().unwrap_or(' ')),
            _ => argument.push(character),
        }
    }
    arguments.push(argument);
    arguments
}
