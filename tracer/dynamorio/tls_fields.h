/* This is compiled into DynamoRIO's loader, not into a client.
 *
 * That loader starts a second glibc for the clients, and must first fill in two fields of glibc's
 * _rtld_global_ro: the size and the alignment of static TLS. It finds them by looking for certain
 * instructions, which some builds of glibc 2.43 lack, and glibc then divides by zero. We ask glibc
 * instead: the fields are the two words that _dl_get_tls_static_info reports. */
#include <stddef.h>

/* Sets the offsets, in bytes, of the fields that it finds. `report` may be null. */
static inline void find_tls_fields(size_t *globals, void (*report)(size_t *, size_t *),
                                   int *size_offset, int *alignment_offset)
{
    /* Releases so far have both among the first 100 words. */
    enum { SEARCHED_WORDS = 128, MARK = 0x68737473 };
    int missing = report ? 2 : 0;
    for (int word = 0; word < SEARCHED_WORDS && missing > 0; word++) {
        size_t saved = globals[word], size, alignment;
        globals[word] = MARK;
        report(&size, &alignment);
        globals[word] = saved;
        if (size == MARK || alignment == MARK) {
            *(size == MARK ? size_offset : alignment_offset) = word * (int)sizeof *globals;
            missing--;
        }
    }
}
