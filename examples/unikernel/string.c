/* The part of a C library that SQLite and the allocators use. */
#include <stddef.h>

void *memcpy(void *to, const void *from, size_t count)
{
    void *cursor = to;
    __asm__ volatile("rep movsb" : "+D"(cursor), "+S"(from), "+c"(count) : : "memory");
    return to;
}

void *memset(void *to, int byte, size_t count)
{
    void *cursor = to;
    __asm__ volatile("rep stosb" : "+D"(cursor), "+c"(count) : "a"(byte) : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t count)
{
    if (to <= from)
        return memcpy(to, from, count);
    while (count--)
        ((char *)to)[count] = ((const char *)from)[count];
    return to;
}

int memcmp(const void *first, const void *second, size_t count)
{
    for (const unsigned char *left = first, *right = second; count--; left++, right++)
        if (*left != *right)
            return *left - *right;
    return 0;
}

void *memchr(const void *bytes, int wanted, size_t count)
{
    for (const char *byte = bytes; count--; byte++)
        if (*byte == (char)wanted)
            return (void *)byte;
    return NULL;
}

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

int strncmp(const char *first, const char *second, size_t most)
{
    for (; most && *first && *first == *second; most--)
        first++, second++;
    return most ? (unsigned char)*first - (unsigned char)*second : 0;
}

int strcmp(const char *first, const char *second)
{
    return strncmp(first, second, (size_t)-1);
}

char *strchr(const char *text, int wanted)
{
    return memchr(text, wanted, strlen(text) + 1);
}

char *strrchr(const char *text, int wanted)
{
    for (size_t index = strlen(text) + 1; index--;)
        if (text[index] == (char)wanted)
            return (char *)text + index;
    return NULL;
}

size_t strspn(const char *text, const char *wanted)
{
    size_t length = 0;
    while (text[length] && strchr(wanted, text[length]))
        length++;
    return length;
}

size_t strcspn(const char *text, const char *unwanted)
{
    size_t length = 0;
    while (!strchr(unwanted, text[length]))
        length++;
    return length;
}
