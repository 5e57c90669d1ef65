# A directed graph for dot, whose edges mostly go a short way forwards. Set `nodes` and `seed`.
BEGIN {
    srand(seed)
    print "digraph {"
    for (node = 1; node < nodes; node++)
        for (edges = 1 + (rand() < 0.4); edges > 0; edges--) {
            from = node - 1 - int(rand() * 60)
            print "n" (from < 0 ? 0 : from) " -> n" node
        }
    print "}"
}
