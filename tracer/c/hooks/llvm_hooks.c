#include "../calls/log.h"

#include "llvm_hooks.h"
#include "../ring/ring.h"
#include "../ring/sampling.h"

#include <ctype.h>
#include <string.h>

static PER_THREAD int64_t recorded_left;

EXPORTED int64_t heapsmith_refill_1(int64_t left)
{
    if ((recorded_left += left) >= 0)
        return -1;
    bool wanted = accesses_are_wanted();
    bool recorded = wanted && sample((uint64_t)(QUANTUM - recorded_left));
    recorded_left = recorded ? QUANTUM : 0;
    return recorded ? -1 : wanted ? QUANTUM : INT32_MAX;
}

EXPORTED void heapsmith_accesses_1(uint64_t first, uint64_t second, uint64_t third)
{
    if (!is_paused() && ring_attach())
        ring_append(RECORD_ACCESSES, first, second, third, 0);
}

/* Either may be NULL. They alternate in short pieces, as a loop over both would. */
static void log_pair(const char *source, const char *other, size_t size, bool writes_other)
{
    enum { PIECE = 4 * COUNTED_BYTES };
    for (size_t done = 0; done < size; done += PIECE) {
        size_t piece = size - done < PIECE ? size - done : PIECE;
        heapsmith_accesses_1(source ? access_word((uintptr_t)source + done, piece, false) : 0,
                             other ? access_word((uintptr_t)other + done, piece, writes_other) : 0,
                             0);
    }
}

static size_t with_end(size_t length, size_t limit)
{
    return length < limit ? length + 1 : limit;
}

static size_t string_bytes(const char *text, size_t limit)
{
    return with_end(strnlen(text, limit), limit);
}

static size_t compared_bytes(uint64_t effect, const char *first, const char *second, size_t limit)
{
    size_t at = 0;
    for (; at < limit && (first[at] || effect == EFFECT_COMPARE); at++) {
        unsigned char one = (unsigned char)first[at], other = (unsigned char)second[at];
        if (effect == EFFECT_COMPARE_CASELESS ? tolower(one) != tolower(other) : one != other)
            break;
    }
    return with_end(at, limit);
}

EXPORTED void heapsmith_library_1(uint64_t effect, const char *first, const char *second,
                                  uint64_t limit)
{
    int sought = (int)(uintptr_t)second;
    const char *found;
    size_t bytes;
    switch ((enum library_effect)effect) {
    case EFFECT_COPY:
    case EFFECT_FILL:
        log_pair(effect == EFFECT_COPY ? second : NULL, first, limit, true);
        break;
    case EFFECT_COMPARE:
    case EFFECT_COMPARE_STRINGS:
    case EFFECT_COMPARE_CASELESS:
        log_pair(first, second, compared_bytes(effect, first, second, limit), false);
        break;
    case EFFECT_FIND:
    case EFFECT_FIND_IN_STRING:
        found = effect == EFFECT_FIND ? memchr(first, sought, limit) : strchrnul(first, sought);
        log_pair(first, NULL, found ? (size_t)(found - first) + 1 : limit, false);
        break;
    case EFFECT_READ_STRING:
        log_pair(first, NULL, string_bytes(first, limit), false);
        break;
    case EFFECT_APPEND_STRING:
        bytes = strlen(first);
        log_pair(first, NULL, bytes, false);
        log_pair(second, first + bytes, string_bytes(second, limit), true);
        break;
    case EFFECT_COPY_STRING:
    case EFFECT_PAD_STRING:
        bytes = string_bytes(second, limit);
        log_pair(second, first, bytes, true);
        log_pair(NULL, first + bytes, effect == EFFECT_PAD_STRING ? limit - bytes : 0, true);
        break;
    }
}
