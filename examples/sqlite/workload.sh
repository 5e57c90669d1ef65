#!/bin/sh
# Prints SQL that inserts ROWS random rows, one statement each, and then checks them.
# Usage: workload.sh ROWS SEED LONGEST_NOTE
set -eu
awk -v rows="$1" -v seed="$2" -v longest="$3" -v quote="'" 'BEGIN {
    srand(seed)
    while (length(letters) < longest + 26) letters = letters "abcdefghijklmnopqrstuvwxyz"
    print "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);"
    print "CREATE INDEX by_customer ON orders (customer);"
    for (row = 0; row < rows; row++) {
        note = quote substr(letters, 1 + int(rand() * 26), 1 + int(rand() * longest)) quote
        printf "INSERT INTO orders VALUES (NULL, %d, %d, %s);\n", rand() * 5000, rand() * 100000, note
    }
    print "SELECT count(*), count(DISTINCT customer), sum(cents), sum(length(note)) FROM orders;"
    print "PRAGMA integrity_check;"
}'
