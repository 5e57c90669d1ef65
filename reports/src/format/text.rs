//! Makes names, paths and commands from outside safe to print.

use std::path::Path;

const LONGEST_COMMAND: usize = 200;

/// Control characters could otherwise drive the reader's terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(
            |letter| {
                if letter.is_control() {
                    letter.escape_default().to_string()
                } else {
                    letter.into()
                }
            },
        )
        .collect()
}

pub(crate) fn whole_command_line(arguments: &[String]) -> String {
    let arguments: Vec<String> = arguments.iter().map(|argument| printable(argument)).collect();
    shlex::try_join(arguments.iter().map(String::as_str)).expect("NUL is escaped")
}

/// Arguments as a shell would take them, on one line and shortened if long.
pub fn command_line(arguments: &[String]) -> String {
    let line = whole_command_line(arguments);
    match line.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// A path as a shell would take it.
pub fn quoted(path: &Path) -> String {
    whole_command_line(&[path.display().to_string()])
}

/// As in "a, b and c".
pub(crate) fn listed(names: &[&str], conjunction: &str) -> String {
    match names {
        [first @ .., last] if !first.is_empty() => {
            format!("{} {conjunction} {last}", first.join(", "))
        }
        _ => names.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_quoted_and_cannot_drive_the_terminal() {
        assert_eq!(command_line(&["echo".into(), "a b".into()]), "echo 'a b'");
        assert!(!command_line(&["\x1b[2J\n\0".into()]).contains(char::is_control));
    }
}
