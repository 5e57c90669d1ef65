#pragma once
#include <llvm/Passes/PassBuilder.h>

// Has the calls that the file at `path` lists marked, before any is inlined.
void register_marking(llvm::PassBuilder &passes, const char *path);
