/* The rules for memory that the program has freed and its allocator keeps. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analyze/findings/rules.h"
#include "base/text.h"

/* Free memory matters from a third of what the allocator has resident. */
#define FREE_SHARE_MIN 3

#define FEW_ARENAS 2
#define MANY_ARENAS 4

struct usage {
    uint64_t in_use;
    uint64_t wasted; /* free and resident */
};

/* Returns false if too little is wasted. Otherwise it sets the finding's bytes and evidence. */
static bool describe(const struct mr_observation *seen, struct mr_finding *finding,
                     const char *allocator, struct usage usage)
{
    const uint64_t held = usage.in_use + usage.wasted;

    finding->bytes = mr_seen_once(seen, MR_MALLOC_ARENAS, usage.wasted);
    if (!mr_seen_is_notable(seen, finding->bytes) || usage.wasted < held / FREE_SHARE_MIN)
        return false;
    MR_SAY(finding->message, "%s holds %s for %s in use. The rest was freed, so it is no leak.",
           allocator, MR_SIZE(mr_seen_once(seen, MR_MALLOC_ARENAS, held)),
           MR_SIZE(mr_seen_once(seen, MR_MALLOC_ARENAS, usage.in_use)));
    return true;
}

/* Free blocks need not be resident. Neither need those in use, so this is the least that is wasted.
 */
static struct usage usage_of_malloc(const struct mr_observation *seen)
{
    const uint64_t measured = mr_seen_counter(seen, "malloc_in_use");
    const uint64_t in_use =
        measured != MR_ABSENT ? measured : mr_seen_counter(seen, MR_MOST_IN_USE_COUNTER);
    const uint64_t unused = mr_seen_counter(seen, "malloc_free");
    const uint64_t others = mr_bytes_or_zero(mr_seen_counter(seen, MR_PYMALLOC_IN_USE_COUNTER)) +
                            mr_bytes_or_zero(mr_seen_counter(seen, MR_PYMALLOC_FREE_COUNTER)) +
                            mr_bytes_or_zero(seen->metrics[MR_LAZY_FREE]);
    const uint64_t resident = mr_bytes_or_zero(seen->categories[MR_MALLOC_ARENAS].rss) +
                              mr_bytes_or_zero(seen->categories[MR_MALLOC_LARGE].rss);

    if (in_use == MR_ABSENT)
        return (struct usage){0};
    return (struct usage){in_use, MR_MIN(unused, mr_bytes_less(resident, in_use + others))};
}

static void advise_trim(const struct mr_observation *seen, struct mr_finding *finding)
{
    finding->saves = mr_seen_once(seen, MR_MALLOC_ARENAS, seen->trimmable);
    if (seen->target->runtime == MR_RUNTIME_HOTSPOT && seen->traits.version >= 17) {
        MR_SAY(finding->advice, "A trim gives back the whole pages among the free blocks.");
        MR_SAY(finding->remedy, "memrecorder trim --pid %s", mr_seen_pid(seen).text);
    } else {
        MR_SAY(finding->advice, "malloc_trim(0) gives back the whole pages among the free blocks. "
                                "Call it in the program, or let memrecorder do so.");
        mr_offer_rerun(seen, finding, "memrecorder --track-thread --trim-every 10s --");
    }
}

bool mr_rule_glibc_fragmentation(const struct mr_observation *seen, struct mr_finding *finding)
{
    struct usage usage = usage_of_malloc(seen);
    const uint64_t arenas = seen->traits.arenas;

    usage.wasted = MR_MAX(usage.wasted, mr_bytes_or_zero(seen->trimmable));
    if (mr_seen_uses(seen, "jemalloc") || usage.in_use == 0 ||
        !describe(seen, finding, "malloc", usage))
        return false;

    const bool is_trimmable = seen->trimmable >= usage.wasted / 2; /* or that is not known */

    /* A JVM has an arena for each of its own threads, and one of the program's may hold it all. */
    if (arenas >= MANY_ARENAS) {
        MR_SAY(finding->message,
               "It has %" PRIu64 " arenas, and a thread reuses only what is free in its own.",
               arenas);
        MR_SAY(finding->advice,
               "With fewer arenas, threads reuse each other's blocks, and wait more "
               "often for malloc's locks.");
        for (uint64_t most = FEW_ARENAS; most > 0; most--)
            mr_offer(finding, finding->bytes / (arenas - 1) * (arenas - 1 - most),
                     "MALLOC_ARENA_MAX", "%" PRIu64, most);
    } else if (is_trimmable) {
        advise_trim(seen, finding);
    } else {
        MR_SAY(finding->message, "Blocks in use lie between the free ones, so no trim helps.");
        MR_SAY(finding->advice, "Allocate what is kept apart from what is soon freed, or try an "
                                "allocator that sorts blocks by size.");
        MR_SAY(finding->remedy, "LD_PRELOAD=libjemalloc.so.2");
    }

    /* Once it has freed a large block, glibc takes blocks of that size from its arenas, and keeps
     * twice as much at their tops. A threshold that is given turns that off. */
    if (is_trimmable)
        mr_offer(finding, MR_ABSENT, "GLIBC_TUNABLES", "glibc.malloc.mmap_threshold=65536");
    return true;
}

/* These servers rewrite their command line, which then starts with their name. */
static bool is_redis(const struct mr_target *target)
{
    const char *program = target->command ? target->command[0] : NULL;

    return program && (strstr(program, "redis-server") || strstr(program, "valkey-server"));
}

/*
 * Adds a call of redis-cli to the remedy. The server's command line says where it listens. Where it
 * does not, the port is a placeholder, since the default one may be another server's.
 */
static void call_redis(const struct mr_observation *seen, struct mr_finding *finding,
                       const char *command)
{
    const char *address = strchrnul(seen->target->command[0], ' ');
    char name[108], port[6], rest;
    const bool is_local = sscanf(address, " unixsocket:%107[-A-Za-z0-9_./]%c", name, &rest) == 1;

    if (is_local && name[0] == '/')
        MR_SAY(finding->remedy, "redis-cli -s %s", name);
    else if (is_local)
        MR_SAY(finding->remedy, "redis-cli -s /proc/%s/cwd/%s", mr_seen_pid(seen).text, name);
    else if (sscanf(address, " %15[0-9.]:%5[0-9]", name, port) == 2)
        MR_SAY(finding->remedy, "redis-cli -h %s -p %s", name, port);
    else
        MR_SAY(finding->remedy, "redis-cli -p %s",
               sscanf(address, " *:%5[0-9]", port) == 1 ? port : "PORT");
    MR_SAY(finding->remedy, "%s", command);
}

bool mr_rule_jemalloc_fragmentation(const struct mr_observation *seen, struct mr_finding *finding)
{
    const struct usage usage = usage_of_malloc(seen);

    if (!mr_seen_uses(seen, "jemalloc") || !describe(seen, finding, "jemalloc", usage))
        return false;

    const uint64_t dirty = MR_MIN(
        finding->bytes, mr_bytes_or_zero(mr_seen_once(seen, MR_MALLOC_ARENAS,
                                                      mr_seen_counter(seen, MR_DIRTY_COUNTER))));
    const bool is_bundled = is_redis(seen->target) && seen->traits.malloc_linked_in;

    MR_SAY(finding->message, "%s is in dirty pages, and %s between the blocks in use.",
           MR_SIZE(dirty), MR_SIZE(finding->bytes - dirty));
    if (dirty >= finding->bytes / 2) {
        MR_SAY(finding->advice, "jemalloc returns dirty pages only while the program allocates, "
                                "unless it has a thread for that.");
        mr_offer(finding, dirty, is_bundled ? "JE_MALLOC_CONF" : "MALLOC_CONF",
                 "background_thread:true,dirty_decay_ms:1000");
    } else if (is_bundled) {
        MR_SAY(finding->advice, "Redis can move its values together while it runs.");
        call_redis(seen, finding, "config set active-defrag-ignore-bytes 1mb &&");
        call_redis(seen, finding, "config set activedefrag yes");
        finding->saves = finding->bytes;
    } else if (is_redis(seen->target)) {
        MR_SAY(finding->advice, "This Redis uses the system's jemalloc, with which it cannot "
                                "defragment. Stop it like this and start it again, or fail over.");
        call_redis(seen, finding, "shutdown save");
        finding->saves = finding->bytes;
    } else {
        MR_SAY(finding->advice,
               "No option moves blocks. These statistics show which sizes of block "
               "have slabs that are mostly empty.");
        MR_SAY(finding->remedy, "MALLOC_CONF=stats_print:true");
    }
    return true;
}

bool mr_rule_pymalloc_fragmentation(const struct mr_observation *seen, struct mr_finding *finding)
{
    const struct usage usage = {mr_seen_counter(seen, MR_PYMALLOC_IN_USE_COUNTER),
                                mr_seen_counter(seen, MR_PYMALLOC_FREE_COUNTER)};

    if (usage.in_use == MR_ABSENT || !describe(seen, finding, "Python's allocator", usage))
        return false;
    MR_SAY(finding->message, "An arena is returned only when no object is left in it.");
    MR_SAY(finding->advice, "Copy what is kept after the rest is freed, or do the work that makes "
                            "many objects in a child process.");
    MR_SAY(finding->remedy,
           "result = concurrent.futures.ProcessPoolExecutor(1).submit(work).result()");
    return true;
}
