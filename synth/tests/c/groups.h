/* Stands in for the generated tables of a design with groups. */
#pragma once
#include "core/context.h"
#include "design.h"

static const struct context contexts_by_mark[LAST_CLASS_BY_SIZE + 1];
static struct context contexts_by_address[LAST_CLASS_BY_SIZE + 2];
static const char *const build_ids[] = {NULL};
