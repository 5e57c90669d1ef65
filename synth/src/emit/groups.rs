//! Writes a design's contexts as a C table, and its marks as a file for the compiler.

use std::fmt::Write;

use crate::design::tree::Tree;
use crate::design::unwind::Unwind;
use crate::{Caller, Design};

/// Only what cannot end a comment, or join lines.
fn comment(call: &Caller) -> String {
    let place = match (call.line, call.offset) {
        (Some(line), _) => format!("{}:{line}", call.file),
        (None, offset) => format!("{}+{:#x}", call.module, offset.unwrap_or(0)),
    };
    let function: String = call.function.chars().take(40).collect();
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || " _.:+-<>(),~".contains(letter);
    format!("{function} {place}").trim_start().replace(|letter| !is_safe(letter), "_")
}

/// The text that the blocks include as `groups.h`.
pub(crate) fn tables(design: &Design, tree: &Tree) -> String {
    // A node's callers must be neighbours, so the rows go breadth first.
    let mut order: Vec<usize> = (0..=design.classes.len()).collect();
    let (mut rows, mut row) = (String::new(), 0);
    while let Some(node) = order.get(row).map(|&node| &tree.nodes[node]) {
        let key = node.call.map_or(0, |call| match call.offset {
            Some(offset) => u64::from(offset) + 1,
            None => tree.marks[&call.key()].0 as u64,
        });
        let Unwind { from_rbp, words, rbp_slot } =
            node.call.and_then(|call| call.unwind(&design.modules)).unwrap_or_default();
        let module =
            node.call.and_then(|call| design.modules.keys().position(|name| *name == call.module));
        let _ = writeln!(
            rows,
            "    [{row:3}] = {{{key:#8x}, {:5}, {:5}, {:5}, {words:5}, {rbp_slot:3}, {}, {}}},{}",
            order.len(),
            node.callers.len(),
            node.class,
            u8::from(from_rbp),
            module.unwrap_or(0),
            node.call.map_or(String::new(), |call| format!(" /* {} */", comment(call)))
        );
        order.extend(&node.callers);
        row += 1;
    }

    let heading = "    /*            key  first  count  class  words  rbp */";
    if design.modules.is_empty() {
        return format!(
            "static const struct context contexts_by_mark[] = {{\n{heading}\n{rows}}};\n"
        );
    }
    let ids: String = design
        .modules
        .values()
        .map(|id| format!("    \"{}\",\n", id.to_ascii_lowercase()))
        .collect();
    format!(
        "__attribute__((unused)) static const char *const build_ids[] = {{\n{ids}    NULL,\n}};\n\n\
         /* Each key gets its module's address added at start-up. */\n\
         __attribute__((unused)) static struct context contexts_by_address[] = {{\n{heading}\n{rows}}};\n"
    )
}

/// For `heapsmith cc --marks`. `tracer/llvm/marks.cpp` reads it.
pub(crate) fn marks_file(design: &Design, tree: &Tree, has_threads: bool) -> String {
    let heading =
        format!("heapsmith marks 1 {}\n", if has_threads { "per-thread" } else { "global" });
    let lines = (tree.marks.iter().filter(|_| design.has_marks())).map(
        |((file, line), (mark, function))| {
            format!("{mark}\t{file}\t{}\t{function}\n", line.unwrap_or(0))
        },
    );
    heading + &lines.collect::<String>()
}
