/*
 * generations PID
 *
 * Walks the process as periodic disclaim does, once at the start and again for each SIGUSR1. Each
 * walk writes lines "CATEGORY START-END" to the file categories.N, "table START-END" to tables.N,
 * and last "old START-END" and "young START-END" to generations.N.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>

#include "base/containers.h"
#include "sample/walk.h"

static void write_spans(FILE *file, const char *name, const struct mr_spans *spans)
{
    MR_FOR_EACH(span, spans)
        fprintf(file, "%s %jx-%jx\n", name, (uintmax_t)span->start, (uintmax_t)span->end);
}

static void write_generations(FILE *file, const struct mr_layout *layout)
{
    write_spans(file, "old", &layout->old_generation);
    write_spans(file, "young", &layout->young_generation);
}

static void write_tables(FILE *file, const struct mr_layout *layout)
{
    write_spans(file, "table", &layout->vm_tables);
}

/* Reservations are left out, as they are vast and hold nothing. */
static void write_categories(FILE *file, const struct mr_layout *layout)
{
    MR_FOR_EACH(range, &layout->ranges) {
        if (range->mapping->rss + range->mapping->swap > 0)
            fprintf(file, "%s %jx-%jx\n", mr_categories[range->category].name,
                    (uintmax_t)range->start, (uintmax_t)range->end);
    }
}

static void write_file(const char *prefix, const struct mr_walk *walk,
                       void (*fill)(FILE *, const struct mr_layout *))
{
    FILE *file = fopen("walk.new", "we");
    char name[48];

    if (!file)
        err(1, "walk.new");
    fill(file, &walk->layout);
    snprintf(name, sizeof(name), "%s.%ju", prefix, (uintmax_t)walk->number);
    if (fclose(file) != 0 || rename("walk.new", name) != 0)
        err(1, "%s", name);
}

int main(int argc, char **argv)
{
    static struct mr_walker walker;
    struct mr_process process;
    struct mr_error error;
    struct mr_walk *walk = NULL;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (argc != 2 || mr_process_open(&process, (pid_t)strtol(argv[1], NULL, 10), &error) < 0)
        errx(2, "usage: generations PID");
    walker = MR_WALKER_NEW;
    for (;;) {
        const struct mr_walk_request request = {
            .newer_than = walker.walks, .generations = true, .shared = true};

        if (mr_walk(&walker, &process, &request, &walk) < 0)
            errx(1, "the walk failed");
        write_file("categories", walk, write_categories);
        write_file("tables", walk, write_tables);
        write_file("generations", walk, write_generations);
        sigwaitinfo(&signals, NULL);
    }
}
