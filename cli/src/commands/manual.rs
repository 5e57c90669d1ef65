//! `heapsmith completions` and `heapsmith man`.

use std::path::Path;

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;
use heapsmith_trace::write_folder;

use crate::arguments::Arguments;
use crate::output::print;

/// The generators would list hidden commands too.
fn visible_grammar() -> clap::Command {
    let all = Arguments::grammar();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("heapsmith")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(visible)
}

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible_grammar(), "heapsmith", &mut script);
    print(&String::from_utf8(script)?)
}

/// Its file's name, and its text.
fn page(command: &clap::Command) -> Result<(String, String)> {
    let (man, mut text) = (Man::new(command.clone()).source("heapsmith"), Vec::new());
    man.render(&mut text)?;
    // The examples and exit codes keep their lines.
    let text = String::from_utf8(text)?.replace(".SH EXTRA\n", ".SH NOTES\n.nf\n");
    Ok((man.get_filename(), text))
}

pub fn man(folder: Option<&Path>) -> Result<()> {
    let mut grammar = visible_grammar().disable_help_subcommand(true);
    grammar.build();
    let Some(folder) = folder else { return print(&page(&grammar)?.1) };
    let commands = [&grammar].into_iter().chain(grammar.get_subcommands());
    Ok(write_folder(folder, &commands.map(page).collect::<Result<Vec<_>>>()?)?)
}
