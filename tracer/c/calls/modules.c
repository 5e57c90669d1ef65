#include "modules.h"

#include "../ring/ring.h"
#include "../system/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sys/auxv.h>

#if !__GLIBC_PREREQ(2, 35)
struct dl_find_object {
    unsigned long long flags;
    void *dlfo_map_start, *dlfo_map_end;
    struct link_map *dlfo_link_map;
    void *dlfo_eh_frame;
    unsigned long long reserved[9];
};
#endif
int _dl_find_object(void *address, struct dl_find_object *result) __attribute__((weak));

enum { MAX_BUILD_ID_BYTES = 64, MODULE_PROBES = 64 };

static _Atomic uint64_t fingerprints[MAX_MODULES];
/* The ring that each module was last announced to. */
static _Atomic uint64_t announced_to[MAX_MODULES];

struct build_id {
    const char *bytes;
    size_t length;
};

static bool is_executable(const struct link_map *map)
{
    return map->l_name[0] == '\0';
}

static struct build_id build_id_in(const char *notes, size_t size, size_t alignment)
{
    size_t mask = alignment == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
        size_t content = (at + sizeof *note + note->n_namesz + mask) & ~mask;
        at = (content + note->n_descsz + mask) & ~mask;
        if (at <= size && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= MAX_BUILD_ID_BYTES)
            return (struct build_id){notes + content, note->n_descsz};
    }
    return (struct build_id){"", 0};
}

static struct build_id build_id_of(const struct dl_find_object *found)
{
    const Elf64_Ehdr *file = found->dlfo_map_start;
    const Elf64_Phdr *segments = NULL;
    size_t count = 0;
    if (is_executable(found->dlfo_link_map)) {
        segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
        count = getauxval(AT_PHNUM);
    } else if (memcmp(file, ELFMAG, SELFMAG) == 0 &&
               file->e_phoff + file->e_phnum * sizeof *segments <= 4096) {
        /* Only the first page is sure to be mapped as the file has it. */
        segments = (const Elf64_Phdr *)((const char *)file + file->e_phoff);
        count = file->e_phnum;
    }
    struct build_id id = {"", 0};
    for (size_t index = 0; index < count && !id.length; index++) {
        const Elf64_Phdr *segment = &segments[index];
        if (segment->p_type == PT_NOTE && segment->p_vaddr)
            id = build_id_in((const char *)(found->dlfo_link_map->l_addr + segment->p_vaddr),
                             segment->p_memsz, segment->p_align);
    }
    return id;
}

static uint64_t mix_bytes(uint64_t hash, const char *bytes, size_t length)
{
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= length; at += sizeof word) {
        __builtin_memcpy(&word, bytes + at, sizeof word);
        hash = mix(hash, word);
    }
    for (; at < length; at++)
        hash = mix(hash, (uint8_t)bytes[at]);
    return hash;
}

INTERNAL HOT bool modules_are_known(void)
{
    return _dl_find_object != NULL;
}

INTERNAL uint16_t module_at(uintptr_t address)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return 0;
    const struct link_map *map = found.dlfo_link_map;
    struct build_id id = build_id_of(&found);
    uint64_t fingerprint = mix(mix(1, map->l_addr), (uintptr_t)found.dlfo_eh_frame);
    fingerprint = mix_bytes(fingerprint, map->l_name, strlen(map->l_name));
    fingerprint = mix_bytes(fingerprint, id.bytes, id.length) | 1;

    for (uint64_t probe = 0; probe < MODULE_PROBES; probe++) {
        uint16_t module = (uint16_t)(1 + ((fingerprint >> 1) + probe) % (MAX_MODULES - 1));
        uint64_t occupant = fingerprints[module];
        if (!occupant &&
            atomic_compare_exchange_strong(&fingerprints[module], &occupant, fingerprint))
            return module;
        if (occupant == fingerprint)
            return module;
    }
    return 0;
}

static const struct link_map *link_map_at(uintptr_t address)
{
    struct dl_find_object found;
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

/* The loader lists itself among the libraries that the program started with, so those ahead of
 * it are permanent, and that part of its list never changes. */
INTERNAL bool module_may_unload(uintptr_t address)
{
    if (IN_DYNAMORIO)
        return false; /* The client hears of each unloading. */
    const struct link_map *map = link_map_at(address), *loader = link_map_at(getauxval(AT_BASE));
    for (const struct link_map *permanent = loader; permanent; permanent = permanent->l_prev) {
        if (permanent == map)
            return false;
    }
    return !is_executable(map);
}

INTERNAL bool module_is_recorder(uintptr_t address)
{
    return !LINKED && link_map_at(address) == link_map_at((uintptr_t)link_map_at);
}

/* Apart, to keep its buffer off the stack of every other call. */
static COLD void describe_module(uint16_t module, const struct dl_find_object *found)
{
    int saved_errno = errno;
    const struct link_map *map = found->dlfo_link_map;
    struct build_id id = build_id_of(found);
    char text[MAX_BUILD_ID_BYTES + PATH_MAX], *path = text + id.length;
    memcpy(text, id.bytes, id.length);
    size_t length = is_executable(map) ? executable_path(path) : absolute_path(map->l_name, path);
    ring_append_text(RECORD_MODULE, map->l_addr, id.length << 32 | module, text,
                     id.length + length);
    errno = saved_errno;
}

INTERNAL void module_announce(uint16_t module, uintptr_t address)
{
    struct dl_find_object found;
    if (module && announced_to[module] != ring_identity() &&
        _dl_find_object((void *)address, &found) == 0) {
        describe_module(module, &found);
        announced_to[module] = ring_identity();
    }
}
