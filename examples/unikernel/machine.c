/* A serial port, the memory map and a way to stop. */
#include "machine.h"

#include <stdint.h>

enum { SERIAL_PORT = 0x3f8, FREE_RAM = 1 };
/* The boot loader's own data lies below this. */
enum { FIRST_FREE = 0x30000 };

/* As Xen's PVH protocol lays them out. */
struct start_info {
    uint32_t magic, version, flags, module_count;
    uint64_t modules, command_line, rsdp, memory_map;
    uint32_t memory_map_entries;
};

struct memory_range {
    uint64_t start, bytes;
    uint32_t type, reserved;
};

extern char image_end[];

void print(const char *text)
{
    for (; *text; text++)
        __asm__ volatile("outb %0, %1" : : "a"(*text), "d"((uint16_t)SERIAL_PORT));
}

/* A fault with no handler resets the machine, which ends QEMU under -no-reboot. */
_Noreturn void halt(void)
{
    static const uint8_t no_handlers[10];
    __asm__ volatile("lidt %0" : : "m"(no_handlers));
    __builtin_trap();
}

/* heapsmith takes the boot to end at a function of this name. */
__attribute__((noinline)) int main(int count, char **arguments)
{
    run(count ? arguments[0] : "");
    return 0;
}

void machine_start(const struct start_info *info)
{
    const struct memory_range *ranges = (const struct memory_range *)info->memory_map;
    for (uint32_t index = 0; index < info->memory_map_entries; index++) {
        uint64_t start = ranges[index].start, end = start + ranges[index].bytes;
        uint64_t first = start < 1 << 20 ? FIRST_FREE : (uintptr_t)image_end;
        if (ranges[index].type == FREE_RAM && start <= first && first < end)
            add_memory((void *)first, end - first);
    }
    char *command_line = (char *)info->command_line;
    main(command_line != NULL, &command_line);
    halt();
}
