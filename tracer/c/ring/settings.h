/* Finds heapsmith. */
#ifndef HEAPSMITH_SETTINGS_H
#define HEAPSMITH_SETTINGS_H

#include "../protocol.h"

/* Looks once, and then keeps the answer: NULL if the program does not run under heapsmith. */
INTERNAL const struct settings *find_settings(void);
/* Whether heapsmith is still recording. */
INTERNAL bool heapsmith_is_present(void);
/* The environment's entry, and the folder in it. Both are empty if there is none. */
#if !IN_WINDOWS
INTERNAL const char *folder_entry(void);
#endif
INTERNAL const char *ring_folder(void);

#endif
