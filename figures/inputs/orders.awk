# Writes this many orders as one JSON array.
BEGIN {
    srand(seed)
    for (order = 0; order < orders; order++) {
        printf "%s{\"id\":%d,\"customer\":\"customer %d\",\"lines\":[", order ? "," : "[", order, rand() * orders / 8
        for (line = int(rand() * 4); line >= 0; line--)
            printf "{\"article\":\"a%d\",\"cents\":%d}%s", rand() * 3000, rand() * 10000, line ? "," : ""
        print "]}"
    }
    print "]"
}
