//! Writes a design's contexts as a C function, and its marks as a file for the compiler.

use std::fmt::Write;

use crate::design::tree::{MARK_BITS, Tree};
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

/// What tests for a call, and the statement that then steps out to the next.
fn recognition(design: &Design, tree: &Tree, call: &Caller) -> [String; 2] {
    let Some(offset) = call.offset else {
        let (mark, _) = tree.marks[&call.key()];
        return [
            format!("marks % {} == {mark}", 1 << MARK_BITS),
            format!("marks >>= {MARK_BITS};"),
        ];
    };
    let module = design.modules.keys().position(|name| *name == call.module).unwrap_or(0);
    let Unwind { from_rbp, words, rbp_slot } = call.unwind(&design.modules).unwrap_or_default();
    [
        format!("return_address(frame) - module_bases[{module}] == {:#x}", u64::from(offset) + 1),
        format!("frame = outer_frame(frame, {from_rbp}, {words}, {rbp_slot});"),
    ]
}

/// Statements that return the class for a request that has got as far as this node.
fn write_decision(text: &mut String, design: &Design, tree: &Tree, node: usize, depth: usize) {
    let indent = "    ".repeat(depth);
    for &index in &tree.nodes[node].callers {
        let caller = &tree.nodes[index];
        let call = caller.call.expect("only a root has no call");
        let [test, step] = recognition(design, tree, call);
        let _ = writeln!(text, "{indent}if ({test}) {{ /* {} */", comment(call));
        if !caller.callers.is_empty() {
            let _ = writeln!(text, "{indent}    {step}");
        }
        write_decision(text, design, tree, index, depth + 1);
        let _ = writeln!(text, "{indent}}}");
    }
    let _ = writeln!(text, "{indent}return {};", tree.nodes[node].class);
}

/// The text that the blocks include as `groups.h`. As code, each test is a branch of its own for the
/// CPU to predict, which a loop over a table would not be.
pub(crate) fn decisions(design: &Design, tree: &Tree) -> String {
    let has_contexts = |&root: &usize| {
        !tree.nodes[root].callers.is_empty() || usize::from(tree.nodes[root].class) != root
    };
    let roots: Vec<usize> = (0..=design.classes.len()).filter(has_contexts).collect();
    let mut cases = String::new();
    for &root in &roots {
        let _ = writeln!(cases, "    case {root}:");
        write_decision(&mut cases, design, tree, root, 2);
    }
    let body = format!("    switch (size_class) {{\n{cases}    }}\n    return size_class;\n}}\n");
    if design.modules.is_empty() {
        return format!(
            "static size_t class_by_marks(size_t size_class, uint64_t marks)\n{{\n    (void)marks;\n{body}"
        );
    }
    let ids = design.modules.values().map(|id| format!("    \"{}\",\n", id.to_ascii_lowercase()));
    let classes = roots.iter().filter(|&&root| root > 0).map(|root| format!("{root}, "));
    format!(
        "UNUSED static const char *const build_ids[] = {{\n{}    NULL,\n}};\n\
         UNUSED static uintptr_t module_bases[{}];\n\
         UNUSED static const uint8_t classes_with_contexts[] = {{{}0}};\n\n\
         UNUSED __attribute__((noinline)) static size_t class_by_callers(size_t size_class,\n\
         {:64}UNUSED struct frame frame)\n{{\n{body}",
        String::from_iter(ids),
        design.modules.len(),
        String::from_iter(classes),
        ""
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
