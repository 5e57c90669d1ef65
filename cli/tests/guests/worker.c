/* A guest to tune. It keeps many blocks of just over a power of two, which the first heap of
 * examples/unikernel doubles. Each letter of its command line is a step. */
#include <stdbool.h>
#include <stdint.h>

#include "machine.h"

void *malloc(size_t size);
void free(void *object);

enum { KEPT = 4500, SIZE = 1040 };
enum { CLIENT_PORT = 0x2f8, CLIENT_IRQ = 3, PIC = 0x20, FIRST_VECTOR = 32, EXIT_PORT = 0x501 };
enum { CLOCK_PORT = 0x70, ITEM_PORT = 0x510, INITRD_ITEM = 0x12 };

#ifdef LIBRARY
const char library_name[] = LIBRARY;
#endif

static void *volatile kept[KEPT];

static void write_port(uint16_t port, uint8_t byte)
{
    __asm__ volatile("outb %0, %1" : : "a"(byte), "d"(port));
}

static uint8_t read_port(uint16_t port)
{
    uint8_t byte;
    __asm__ volatile("inb %1, %0" : "=a"(byte) : "d"(port));
    return byte;
}

/* Sleeps until the second serial port has a byte. Its interrupt is the only one, and returns nowhere. */
__attribute__((noinline)) static void await_client(void)
{
    static uint64_t gates[2 * (FIRST_VECTOR + 8)];
    struct __attribute__((packed)) {
        uint16_t limit;
        uint64_t *base;
    } table = {sizeof gates - 1, gates};
    /* Setting the controller up anew drops what the firmware left pending. */
    write_port(PIC, 0x11);
    write_port(PIC + 1, FIRST_VECTOR);
    write_port(PIC + 1, 4);
    write_port(PIC + 1, 1);
    write_port(PIC + 1, (uint8_t) ~(1 << CLIENT_IRQ));
    write_port(CLIENT_PORT + 1, 1); /* interrupt on input */
    write_port(CLIENT_PORT + 4, 8); /* and connect that line */
    uint64_t woken;
    __asm__ volatile("lea 1f(%%rip), %0" : "=r"(woken));
    gates[2 * (FIRST_VECTOR + CLIENT_IRQ)] =
        (woken & 0xffff) | 8 << 16 | 0x8eULL << 40 | woken >> 16 << 48;
    __asm__ volatile("lidt %0; mov %%rsp, %%rbx; sti; 0: hlt; jmp 0b; 1: mov %%rbx, %%rsp"
                     :
                     : "m"(table), "m"(gates)
                     : "rbx", "memory");
}

/* From QEMU's configuration device, which gives zeroes after the end. */
static void print_initrd(void)
{
    __asm__ volatile("outw %0, %1" : : "a"((uint16_t)INITRD_ITEM), "d"((uint16_t)ITEM_PORT));
    char letter[2] = {0};
    do {
        letter[0] = (char)read_port(ITEM_PORT + 1);
        print(letter);
    } while (letter[0]);
}

static int clock_seconds(void)
{
    write_port(CLOCK_PORT, 0);
    return read_port(CLOCK_PORT + 1);
}

static bool fill(void)
{
    for (int index = 0; index < KEPT; index++)
        if (!(kept[index] = malloc(SIZE)))
            return false;
    return true;
}

static void spin(uint64_t rounds)
{
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds));
}

void run(const char *command_line)
{
#ifdef HANGS
    free(kept[0] = malloc(1));
    __asm__ volatile("cli; hlt");
#endif
    for (const char *step = command_line; *step; step++) {
        switch (*step) {
        case 'f':
            print(fill() ? "all fitted\nscore 1,234\n" : "out of memory\n");
            break;
        case 'i':
            print_initrd();
            break;
        case 'l': /* late, by the host's clock */
            for (int ticks = 0, last = -1, now; ticks < 3; ticks += now != last, last = now)
                now = clock_seconds();
            print("late 56\n");
            break;
        case 'n': /* right only on a heap that leaves a gap after each block */
            print(fill() && (char *)kept[9] - (char *)kept[8] == 2048 ? "all fitted\n" : "wrong\n");
            break;
        case 'o': /* other blocks of that size */
            for (int count = 0; count < 500; count++)
                free(kept[0] = malloc(SIZE));
            break;
        case 'r':
            free(kept[0] = malloc(1));
            await_client();
            spin(5000000);
            write_port(CLIENT_PORT, fill() ? 'y' : 'n');
            break;
        case 's':
            spin(5000000);
            break;
        case 'w':
            __asm__ volatile("cli; hlt");
            break;
        case 'x':
            write_port(EXIT_PORT, 0);
        }
    }
}
