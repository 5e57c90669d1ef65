# Prints a job-shop problem in SMT-LIB: each job visits every machine, and no machine does two at once.
BEGIN {
    srand(seed)
    for (job = 0; job < jobs; job++) {
        for (step = 0; step < machines; step++) {
            length_of[job, step] = 1 + int(rand() * 9)
            printf "(declare-const t%d_%d Int)\n", job, step
            if (step == 0)
                printf "(assert (>= t%d_0 0))\n", job
            else
                printf "(assert (>= t%d_%d (+ t%d_%d %d)))\n", job, step, job, step - 1, length_of[job, step - 1]
            for (other = 0; other < job; other++) {
                its = (step + job - other) % machines
                printf "(assert (or (>= t%d_%d (+ t%d_%d %d)) (>= t%d_%d (+ t%d_%d %d))))\n", job, step, other, its,
                    length_of[other, its], other, its, job, step, length_of[job, step]
            }
        }
        printf "(assert (<= t%d_%d %d))\n", job, machines - 1, 12 * (jobs + machines)
    }
    print "(check-sat)"
}
