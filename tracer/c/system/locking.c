/* The kernel holds all of a process's address space against the limit on locked memory, and the
 * recorder alone has most of the usual 8 MiB. So the program's mappings are locked one by one. */
#include "locking.h"

#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

struct mapping {
    uintptr_t start, end;
    bool is_own;
};

struct locking {
    int flags;
    size_t program_bytes, own_bytes;
};

/* Reads without allocating. */
struct line_reader {
    int file;
    long next, filled;
    char buffer[1024];
};

/* Of a long line it keeps the start. Returns false at the end of the file. */
static bool read_line(struct line_reader *reader, char *line, size_t room)
{
    for (size_t length = 0;;) {
        if (reader->next == reader->filled) {
            reader->next = 0;
            reader->filled = syscall(SYS_read, reader->file, reader->buffer, sizeof reader->buffer);
            if (reader->filled <= 0)
                return false;
        }
        char letter = reader->buffer[reader->next++];
        line[length] = letter == '\n' ? '\0' : letter;
        if (letter == '\n')
            return true;
        length += length + 1 < room;
    }
}

/* A mapping's entry starts with its range and its file, and ends with its flags. */
static void each_mapping(void (*visit)(struct mapping, struct locking *), struct locking *locking)
{
    struct line_reader reader = {.file = open_file("/proc/self/smaps", O_RDONLY)};
    struct mapping mapping = {0};
    bool may_be_own = false;
    for (char line[512], *rest; read_line(&reader, line, sizeof line);) {
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-') {
            mapping = (struct mapping){start, strtoul(rest + 1, NULL, 16),
                                       strstr(line, "/libheapsmith_record.so") ||
                                           strstr(line, "/heapsmith/paused-")};
            may_be_own = !strchr(line, '/') || strstr(line, "/heapsmith-");
        } else if (strncmp(line, "VmFlags:", 8) == 0 && (intptr_t)mapping.start >= 0) {
            mapping.is_own |= may_be_own && strstr(line, " rr") && strstr(line, " dd");
#if IN_DYNAMORIO
            mapping.is_own |= belongs_to_dynamorio(mapping.start);
#endif
            visit(mapping, locking);
        }
    }
    syscall(SYS_close, reader.file);
}

static void count_mapping(struct mapping mapping, struct locking *locking)
{
    *(mapping.is_own ? &locking->own_bytes : &locking->program_bytes) +=
        mapping.end - mapping.start;
}

/* Like mlockall, it passes over pages that cannot be filled in. */
static void lock_mapping(struct mapping mapping, struct locking *locking)
{
    size_t size = mapping.end - mapping.start;
    if (mapping.is_own)
        syscall(SYS_munlock, mapping.start, size);
    else
        syscall(SYS_mlock2, mapping.start, size, locking->flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
}

INTERNAL int lock_program_memory(int flags)
{
    int saved_errno = errno;
    struct locking locking = {.flags = flags};
    if (flags & MCL_CURRENT)
        each_mapping(count_mapping, &locking);
    errno = saved_errno;
    if (locking.own_bytes == 0)
        return (int)syscall(SYS_mlockall, flags);

    /* The kernel checks the flags and the right to lock, and fills in no page yet. */
    if (syscall(SYS_mlockall, flags | MCL_ONFAULT) != 0) {
        struct rlimit limit = {0};
        getrlimit(RLIMIT_MEMLOCK, &limit);
        if (errno != ENOMEM || locking.program_bytes > limit.rlim_cur)
            return -1;
        /* This call's flags replace those of an earlier one. */
        if (!(flags & MCL_FUTURE))
            syscall(SYS_munlockall);
    }
    if (flags & MCL_FUTURE)
        syscall(SYS_mlockall, flags & ~MCL_CURRENT);
    each_mapping(lock_mapping, &locking);
    errno = saved_errno;
    return 0;
}
