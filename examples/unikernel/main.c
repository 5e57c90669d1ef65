/* Fills a SQLite database in memory, one statement at a time, and queries it. The kernel's command
 * line is "ROWS SEED". */
#include <sqlite3.h>

#include "machine.h"

static int no_randomness(sqlite3_vfs *system, int count, char *bytes)
{
    (void)system, (void)bytes;
    return count;
}

/* There are no files, but SQLite wants a file system all the same. */
int sqlite3_os_init(void)
{
    static sqlite3_vfs none = {
        .iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
    return sqlite3_vfs_register(&none, 1);
}

int sqlite3_os_end(void)
{
    return SQLITE_OK;
}

static int print_row(void *unused, int columns, char **values, char **names)
{
    (void)unused, (void)names;
    for (int column = 0; column < columns; column++) {
        print(values[column] ? values[column] : "");
        print(column + 1 < columns ? "|" : "\n");
    }
    return 0;
}

static void execute(sqlite3 *database, const char *statements)
{
    if (sqlite3_exec(database, statements, print_row, 0, 0) == SQLITE_OK)
        return;
    print("error: ");
    print(sqlite3_errmsg(database));
    print("\n");
    halt();
}

static unsigned next_number(const char **text)
{
    unsigned number = 0;
    while (**text == ' ')
        ++*text;
    while (**text >= '0' && **text <= '9')
        number = 10 * number + (unsigned)(*(*text)++ - '0');
    return number;
}

void run(const char *command_line)
{
    unsigned rows = next_number(&command_line), state = next_number(&command_line);
    sqlite3 *database;
    sqlite3_open(":memory:", &database);
    execute(database, "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, note TEXT);"
                      "CREATE INDEX by_customer ON orders (customer);");
    for (unsigned row = 0; row < rows; row++) {
        char insert[300];
        state = (state * 1103 + 12345) % 1000003;
        sqlite3_snprintf(sizeof insert, insert, "INSERT INTO orders VALUES (NULL, %u, '%.*c');",
                         state % 5000, (int)(1 + state % 199), 'x');
        execute(database, insert);
    }
    execute(database, "SELECT count(*), count(DISTINCT customer), sum(length(note)) FROM orders;"
                      "SELECT 'integrity: ' || integrity_check FROM pragma_integrity_check;");
}
