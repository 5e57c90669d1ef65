//! Reads the values of options, and refuses them in the user's words.

use std::num::IntErrorKind;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use heapsmith_trace::When;

/// A whole number from `LEAST` to `MOST`.
pub fn within<T: FromStr, const LEAST: u64, const MOST: u64>(text: &str) -> Result<T, String> {
    match text.trim().parse::<u64>() {
        Err(error) if *error.kind() != IntErrorKind::PosOverflow => {
            Err(format!("give a whole number, {LEAST} or more"))
        }
        Ok(number) if number < LEAST => Err(format!("it must be at least {LEAST}")),
        Ok(number) if number <= MOST => {
            number.to_string().parse().map_err(|_| "it is too large".into())
        }
        _ if MOST < u64::MAX => Err(format!("it must be at most {MOST}")),
        _ => Err("it is too large".into()),
    }
}

pub fn at_least<T: FromStr, const LEAST: u64>(text: &str) -> Result<T, String> {
    within::<T, LEAST, { u64::MAX }>(text)
}

/// No clock can be set much further ahead.
pub fn seconds(text: &str) -> Result<u64, String> {
    within::<u64, 0, { u32::MAX as u64 }>(text)
}

pub fn size(text: &str) -> Result<ByteSize, &'static str> {
    text.trim().parse().map_err(|_| "give a size, such as 4096, 64KiB or 1.5GB")
}

pub fn address(text: &str) -> Result<u64, &'static str> {
    clap_num::maybe_hex(text.trim()).map_err(|_| "give an address below 2^64, such as 0x100000")
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let found =
        humantime::parse_duration(&text).or_else(|_| humantime::parse_duration(&(text + "s")));
    found.ok().filter(|it| !it.is_zero()).ok_or("give a time above 0, such as 30s, 500ms or 5min")
}

/// None for the worst lasting waste.
#[derive(Clone, Copy)]
pub struct WhenOrWorst(pub Option<When>);

pub fn when_or_worst(text: &str) -> Result<WhenOrWorst, &'static str> {
    let is_worst = text.trim().eq_ignore_ascii_case("worst");
    (!is_worst).then(|| text.parse()).transpose().map(WhenOrWorst)
}

#[derive(Clone, Copy)]
pub enum Threshold {
    Percent(f64),
    Bytes(u64),
}

pub fn threshold(text: &str) -> Result<Threshold, &'static str> {
    let text = text.trim();
    let found = match text.strip_suffix('%') {
        Some(number) => {
            number.trim().parse().ok().filter(|it| (0.0..1e12).contains(it)).map(Threshold::Percent)
        }
        // A bare number could be either.
        None if text.parse::<f64>().is_ok_and(|it| it != 0.0) => None,
        None => size(text).ok().map(|it| Threshold::Bytes(it.as_u64())),
    };
    found.ok_or("give a share such as 10%, or a size with its unit, such as 2MiB")
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use crate::arguments::Arguments;

    #[test]
    fn no_option_is_refused_in_a_librarys_words() {
        let (grammar, mut refusals) = (Arguments::grammar(), 0);
        for command in grammar.get_subcommands().filter(|it| !it.is_hide_set()) {
            let options = command.get_arguments().filter(|it| it.get_action().takes_values());
            for name in options.filter_map(|option| option.get_long()) {
                for value in ["0", "-1", "1.5", "x", "", "5000000000", "99999999999999999999999"] {
                    let words = ["heapsmith", command.get_name(), &format!("--{name}"), value];
                    let Err(error) = grammar.clone().try_get_matches_from(words) else { continue };
                    let message = error.to_string();
                    assert_ne!(error.kind(), ErrorKind::UnknownArgument, "{message}");
                    if error.kind() == ErrorKind::ValueValidation {
                        assert!(
                            message.contains("': give ") || message.contains("': it "),
                            "{message}"
                        );
                        refusals += 1;
                    }
                }
            }
        }
        assert!(refusals > 100, "{refusals}");
    }
}
