# Writes an XML document with this many items. The seed is 1 unless given.
BEGIN {
    srand(seed ? seed : 1)
    print "<catalogue>"
    for (item = 0; item < items; item++) {
        printf "<item id='%d'><name>item %d</name>", item, int(rand() * 1000000)
        for (part = int(rand() * 6); part > 0; part--)
            printf "<part weight='%d'>%s</part>", int(rand() * 100), substr("abcdefghijklmnopqrstuvwxyz", 1 + int(rand() * 25))
        print "</item>"
    }
    print "</catalogue>"
}
