/* Stands in for the generated code of a design with groups. */
#pragma once
#include "core/context.h"
#include "design.h"

static const char *const build_ids[] = {NULL};
static uintptr_t module_bases[1];
static const uint8_t classes_with_contexts[] = {0};

#define class_by_marks(size_class, marks) ((void)(marks), size_class)
#define class_by_callers(size_class, ...) ((void)(__VA_ARGS__), size_class)
