/* A guest that behaves as its command line says, on the first heap of examples/unikernel. */
#include "machine.h"

void *malloc(size_t size);
void free(void *object);

static void *volatile kept;

__attribute__((noinline)) static void churn(int count)
{
    for (int index = 0; index < count; index++)
        free(malloc(100 + (size_t)index % 7));
}

static void write_to_port(const char *bytes)
{
    for (const char *byte = bytes; *byte; byte++)
        __asm__ volatile("outb %0, %1" : : "a"(*byte), "d"((unsigned short)0x4e9));
}

/* Each letter is a step. The machine then resets, as it does after a crash. */
void run(const char *command_line)
{
    for (const char *step = command_line; *step; step++) {
        switch (*step) {
        case 'a':
            churn(1000);
            break;
        case 'A':
            churn(100000);
            break;
        case 'g':
            write_to_port("neither a greeting nor a record");
            break;
        case 'h':
            write_to_port("\4"); /* half a record */
            break;
        case 'm':
            print((kept = malloc(5 << 20)) ? "there was room\n" : "out of memory\n");
            break;
        case 'w':
            print("waiting\n");
            __asm__ volatile("cli; hlt");
        }
    }
}
