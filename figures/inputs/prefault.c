/* A unikernel takes no page faults, so a library that stands for one touches its pages on loading. */
extern char __ehdr_start[], __bss_start[], _end[];

__attribute__((constructor)) static void prefault(void)
{
    for (volatile char *byte = __ehdr_start; byte < _end; byte += 64) {
        char value = *byte;
        if (byte >= __bss_start)
            *byte = value;
    }
}
