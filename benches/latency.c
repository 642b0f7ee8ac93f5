/* examples/latency.rs, through the C interface. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "spanwise.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    spanwise_tagger *tagger;
    if (argc != 3 || spanwise_open(NULL, NULL, &tagger)) return 1;
    size_t calls = strtoul(argv[2], NULL, 10), count;
    double *times = calloc(calls, sizeof *times);
    for (size_t call = 0; call < calls; call++) {
        spanwise_entity *entities;
        double started = now();
        if (spanwise_tag(tagger, argv[1], strlen(argv[1]), &entities, &count)) return 1;
        spanwise_free_entities(entities, count);
        times[call] = now() - started;
    }
    qsort(times, calls, sizeof *times, ascending);
    printf("%.9f\n", times[calls / 2]);
    return 0;
}
