/* Numbers the executable and its libraries. Takes no lock, so it is safe in a forked child. */
#ifndef HEAPSMITH_MODULES_H
#define HEAPSMITH_MODULES_H

#include "../base.h"

/* Whether this C library can tell modules apart: glibc 2.35 and later. */
INTERNAL bool modules_are_known(void);
/* The module that holds `address` now, or 0. Another file loaded in its place gets another
 * number. */
INTERNAL uint16_t module_at(uintptr_t address);
/* These take an address in a module. */
INTERNAL bool module_may_unload(uintptr_t address);
INTERNAL bool module_is_recorder(uintptr_t address);
/* Tells heapsmith of the module, unless this process has. */
INTERNAL void module_announce(uint16_t module, uintptr_t address);

#endif
