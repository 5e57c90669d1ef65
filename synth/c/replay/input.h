#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"

/* ==== A replay's input: calls on standard input, and settings as NAME=VALUE arguments ========= */

/* NULL after the last. */
static inline const struct call *next_call(void)
{
    static struct call calls[4096];
    static size_t next, count;
    if (next == count) {
        next = 0;
        count = fread(calls, sizeof *calls, sizeof calls / sizeof *calls, stdin);
    }
    return count ? &calls[next++] : NULL;
}

static char **settings;

static inline char *setting(const char *name)
{
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return *word + length + 1;
    fprintf(stderr, "the setting %s is missing\n", name);
    exit(2);
}

/* Reads one from a list that spaces divide, and steps past it. */
static inline size_t next_number(char **list)
{
    return strtoull(*list, list, 10);
}

static inline size_t number_setting(const char *name)
{
    return next_number(&(char *){setting(name)});
}

/* Only a block's offset in its 64 MiB segment counts, since the kernel chooses the rest. A block at
 * the start of a page may be a mapping of its own, so its size stands for it. */
static inline uint64_t add_to_checksum(uint64_t checksum, const void *block, size_t usable_bytes)
{
    uintptr_t offset = (uintptr_t)block % (64 << 20);
    return checksum * 0x100000001b3 + (offset % 4096 ? offset : usable_bytes);
}
