#pragma once
#include "core/counters.h"
#include "frames.h"
#include "groups.h"

/* ==== Contexts by return addresses: for an unmodified program =================================
 * The stack is only followed through calls that are listed above, in files with the right build
 * ids. So each frame's size is known, and there is nothing to unwind. */
#if defined __x86_64__ && FOR_SHARED_LIBRARY

/* All false unless every module is loaded, which leaves the plain design. */
static _Atomic bool has_contexts[LAST_CLASS_BY_SIZE + 1];

/* It must be inlined into the function that the program called. */
FAST_PATH size_t class_in_context(size_t size_class)
{
    if (LIKELY(!atomic_load_explicit(&has_contexts[size_class], memory_order_acquire)))
        return size_class;
    const uintptr_t *frame = __builtin_frame_address(0);
    size_t in_context =
        class_by_callers(size_class, (struct frame){frame + 2, (const uintptr_t *)frame[0]});
    COUNT(grouped, in_context != size_class);
    return in_context;
}

static inline bool is_build_id(const char *hexadecimal, const unsigned char *bytes, size_t count)
{
    for (; count; count--, bytes++)
        if (*hexadecimal++ != "0123456789abcdef"[*bytes >> 4] ||
            *hexadecimal++ != "0123456789abcdef"[*bytes & 15])
            return false;
    return !*hexadecimal;
}

struct loaded_module {
    uintptr_t base;
    bool is_found;
};

static int identify_module(struct dl_phdr_info *info, size_t size, void *loaded)
{
    (void)size;
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        size_t alignment = larger(part->p_align, 4);
        for (size_t at = 0; part->p_type == PT_NOTE && at + sizeof(Elf64_Nhdr) <= part->p_memsz;) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)(info->dlpi_addr + part->p_vaddr + at);
            size_t content = round_up(sizeof *note + note->n_namesz, alignment);
            for (size_t module = 0; build_ids[module] && note->n_type == NT_GNU_BUILD_ID; module++)
                if (is_build_id(build_ids[module], (const unsigned char *)note + content,
                                note->n_descsz))
                    ((struct loaded_module *)loaded)[module] =
                        (struct loaded_module){info->dlpi_addr, true};
            at += round_up(content + note->n_descsz, alignment);
        }
    }
    return 0;
}

/* What is loaded this early is never unloaded. */
__attribute__((constructor)) static void find_contexts(void)
{
    struct loaded_module loaded[sizeof build_ids / sizeof *build_ids] = {{0, false}};
    dl_iterate_phdr(identify_module, loaded);
    for (size_t module = 0; build_ids[module]; module++) {
        if (!loaded[module].is_found)
            return;
        module_bases[module] = loaded[module].base;
    }
    for (const uint8_t *size_class = classes_with_contexts; *size_class; size_class++)
        has_contexts[*size_class] = true;
}

#else
/* Compiling the allocator in changes every address, so the design is then the plain one. */
#undef HAS_GROUPS
#endif
