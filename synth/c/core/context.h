#pragma once
#include "base.h"

/* ==== Contexts: who is asking =================================================================
 * A group is a further set of classes, which some callers get in place of the usual ones. So only
 * allocation asks who is calling; free finds the class in the map, as ever.
 *
 * The contexts form a tree for each usual class, which the next function spells out. Each level is
 * the next step outwards on the stack, and the most frequent caller is tested first. */

#define HAS_GROUPS
