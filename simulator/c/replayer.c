/* Makes a trace's calls on whichever malloc this process has. heapsmith puts a batch in shared
 * memory, sends a mode byte on the socket at descriptor 0, and waits for a byte in return. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>

#include "ordered.h"
#include "purge.h"
#include "timed.h"

/* For dl_iterate_phdr: finds the library that has `function`. */
static int measure_code(struct dl_phdr_info *library, size_t size, void *function)
{
    (void)size;
    bool has_function = false;
    shared->code_bytes = 0;
    for (int index = 0; index < library->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[index];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        shared->code_bytes += segment->p_memsz;
        has_function |=
            (uintptr_t)function - library->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    }
    return has_function;
}

/* The loader only warns of a preload that is missing, and says nothing of one with no malloc. */
static void identify_allocator(const char *library)
{
    static const char *const names[FUNCTIONS] = {"malloc",  "free",           "calloc",
                                                 "realloc", "posix_memalign", "malloc_usable_size"};
    Dl_info libc, owner;
    dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc);
    for (int function = 0; function < FUNCTIONS; function++)
        if (dladdr(dlsym(RTLD_DEFAULT, names[function]), &owner) &&
            owner.dli_fbase != libc.dli_fbase)
            shared->replaced_functions |= 1u << function;
    if (shared->replaced_functions >> MALLOC_FN & 1)
        dl_iterate_phdr(measure_code, dlsym(RTLD_DEFAULT, names[MALLOC_FN]));
    shared->library_loaded =
        shared->replaced_functions || (library && dlopen(library, RTLD_LAZY | RTLD_NOLOAD));
}

static uint64_t loaded_ns;

static void note_loaded(void)
{
    loaded_ns = now_ns();
}

/* This runs once the libraries are relocated, and before any constructor of theirs. */
__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) = note_loaded;

static uint64_t time_start_up(void)
{
    void *volatile first = malloc(16);
    (void)first;
    return now_ns() - loaded_ns;
}

static uint64_t page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_minflt;
}

/* The last argument is the shared memory. One more asks for start-up to be timed. */
int main(int argument_count, char **arguments)
{
    uint64_t start_up_ns = argument_count > 2 ? time_start_up() : 0;
    find_real_clock();
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    page_bytes = (size_t)getpagesize();
    statm = open("/proc/self/statm", O_RDONLY);
    int file = argument_count > 1 ? open(arguments[argument_count - 1], O_RDWR) : -1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
    if (shared == MAP_FAILED)
        die("shared memory");
    shared->elapsed_ns = start_up_ns;
    identify_allocator(getenv("LD_PRELOAD"));
    sample_resident_bytes();
    lanes = map_shared(MOST_LANES * sizeof *lanes, MAP_NORESERVE, "table of threads");
    start_trace_clock();

    unsigned char mode = 0;
    while (write(STDIN_FILENO, &mode, 1) == 1 && read(STDIN_FILENO, &mode, 1) == 1) {
        end_purged_copy();
        if (mode == PURGE) {
            make_purged_copy();
            continue;
        }
        make_room_for_objects();
        uint64_t faults = page_faults();
        (mode == PLACE || mode == MARK ? replay_in_order : replay_timed)(mode);
        shared->page_faults += page_faults() - faults;
    }
    _exit(0);
}
