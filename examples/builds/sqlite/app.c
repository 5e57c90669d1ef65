/* Fills a database in memory, and shows which heap holds what. */
#include <malloc.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static const char statements[] =
    "CREATE TABLE notes AS"
    "  WITH RECURSIVE ids(id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM ids WHERE id < 100000)"
    "  SELECT id, printf('%*d', id % 200, id) AS note FROM ids;"
    "CREATE INDEX by_note ON notes (note);"
    "SELECT length(group_concat(note, '')) AS characters FROM notes;"
    "PRAGMA integrity_check;";

static int print_row(void *unused, int columns, char **values, char **names)
{
    (void)unused;
    for (int column = 0; column < columns; column++)
        printf("%s: %s\n", names[column], values[column]);
    return 0;
}

int main(void)
{
    sqlite3 *database;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK ||
        sqlite3_exec(database, statements, print_row, NULL, NULL) != SQLITE_OK) {
        fprintf(stderr, "%s\n", sqlite3_errmsg(database));
        return EXIT_FAILURE;
    }
    /* glibc still serves the rest of the program: here, the buffer of stdout. */
    struct mallinfo2 glibc = mallinfo2();
    printf("bytes in SQLite: %lld\n", sqlite3_memory_used());
    printf("bytes from glibc: %zu\n", glibc.uordblks + glibc.hblkhd);
    return sqlite3_close(database) == SQLITE_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
