#include "program_modules.h"

#include "../c/protocol.h"
#include "../c/system/system.h"
#include "../c/calls/unwinder.h"
#include "sections.h"

#include <dlfcn.h>
#include <link.h>

/* Entries are never reused, so they can be read without a lock. */
static struct known_module {
    _Atomic uintptr_t end;
    uintptr_t start;
    struct link_map map;
    const void *unwind_index;
} known_modules[MAX_MODULES];
static _Atomic size_t known_count;

INTERNAL size_t executable_path(char out[static PATH_MAX])
{
    module_data_t *module = dr_get_main_module();
    size_t length = absolute_path(module->full_path, out);
    dr_free_module_data(module);
    return length;
}

void __register_frame(void *table);

/* GCC leaves the index out of a static program. */
static void register_unwind_table(const struct section *section, void *unused)
{
    (void)unused;
    if (strcmp(section->name, ".eh_frame") == 0 && section->header->sh_addr)
        __register_frame((void *)(section->bias + section->header->sh_addr));
}

INTERNAL void program_module_loaded(const module_data_t *module)
{
    /* libgcc finds nothing in an index of version 0. */
    static const uint32_t no_index;
    size_t slot = known_count++;
    if (slot >= MAX_MODULES)
        return;
    struct known_module *known = &known_modules[slot];
    known->start = (uintptr_t)module->start;
    known->map =
        (struct link_map){.l_addr = load_bias(module), .l_name = strdup(module->full_path)};
    known->unwind_index = &no_index;
    const Elf64_Ehdr *file = (const Elf64_Ehdr *)module->start;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(module->start + file->e_phoff);
    for (size_t index = 0; index < file->e_phnum; index++) {
        if (dr_memory_is_readable((const byte *)&segments[index], sizeof *segments) &&
            segments[index].p_type == PT_GNU_EH_FRAME)
            known->unwind_index = (const void *)(known->map.l_addr + segments[index].p_vaddr);
    }
    if (known->unwind_index == &no_index)
        each_section(module, register_unwind_table, NULL);
    known->end = (uintptr_t)module->end;
}

static struct known_module *known_at(uintptr_t address)
{
    for (size_t slot = 0; slot < known_count && slot < MAX_MODULES; slot++) {
        if (address < known_modules[slot].end && address >= known_modules[slot].start)
            return &known_modules[slot];
    }
    return NULL;
}

INTERNAL bool share_a_module(app_pc first, app_pc second)
{
    return known_at((uintptr_t)first) == known_at((uintptr_t)second);
}

INTERNAL bool is_in_executable(app_pc address)
{
    module_data_t *module = dr_get_main_module();
    bool is_inside = dr_module_contains_addr(module, address);
    dr_free_module_data(module);
    return is_inside;
}

INTERNAL void program_module_unloaded(const module_data_t *module)
{
    struct known_module *known = known_at((uintptr_t)module->start);
    if (known)
        unwind_forget(known->start, atomic_exchange(&known->end, 0));
}

/* The build puts this in the place of _dl_find_object, for the recorder and for libgcc. */
int __wrap__dl_find_object(void *address, struct dl_find_object *result)
{
    struct known_module *known = known_at((uintptr_t)address);
    if (!known)
        return -1;
    *result = (struct dl_find_object){.dlfo_map_start = (void *)known->start,
                                      .dlfo_map_end = (void *)(uintptr_t)known->end,
                                      .dlfo_link_map = &known->map,
                                      .dlfo_eh_frame = (void *)known->unwind_index};
    return 0;
}
