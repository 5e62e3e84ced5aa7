/*
 * malloc_steps STEP...
 *
 * Allocates exactly what its steps say, and nothing else: it does without stdio's buffers.
 *
 *   hold N SIZE    keeps N blocks                 churn N SIZE   frees each at once
 *   strdup N       keeps N copies of 10 bytes     map SIZE       keeps a resident mapping
 *   lookup N       leaks a 4 KiB cache a lookup   maps N         keeps N mappings, apart
 *   free           the last block                 sleep MS
 *   say WORD       prints it, and the pid         wait           until SIGUSR1
 *   children N     each keeps 1000 bytes, exits   exec CMD...
 *   close          every descriptor above 2       kill SIGNAL    itself
 *   poke OFFSET N  stores a 32-bit N in its tracker's region
 */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "subject.h"

#define CACHE_BYTES 4096

static void *volatile last;

static __attribute__((noinline)) void hold(size_t count, size_t size)
{
    while (count-- > 0)
        last = malloc(size);
}

static __attribute__((noinline)) void churn(size_t count, size_t size)
{
    while (count-- > 0) {
        last = malloc(size);
        free(last);
    }
}

static __attribute__((noinline)) void lookup(size_t key)
{
    char *cache = malloc(CACHE_BYTES); /* the leak */

    if (!cache)
        err(1, "malloc");
    cache[key % CACHE_BYTES] = 1;
    last = cache;
    churn(4, 3000);
}

static void pause_for(size_t milliseconds)
{
    sleep_until(now_seconds() + (double)milliseconds / 1000);
}

static void say(const char *word)
{
    char line[128];
    int length = snprintf(line, sizeof(line), "%.100s %d\n", word, getpid());

    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        err(1, "write");
}

static void spawn_children(size_t count)
{
    while (count-- > 0) {
        pid_t child = fork();

        if (child == 0) {
            hold(1, 1000);
            _exit(0);
        }
        if (child < 0 || waitpid(child, NULL, 0) < 0)
            err(1, "fork");
    }
}

static void map_apart(size_t count)
{
    char *start = map_anonymous(2 * count * page_size());

    for (size_t i = 0; i < count; i++)
        munmap(start + 2 * i * page_size(), page_size());
}

static void poke(size_t offset, uint32_t value)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];

    while (maps && fgets(line, sizeof(line), maps)) {
        if (strstr(line, "/memfd:memrecorder-track")) {
            memcpy((char *)strtoul(line, NULL, 16) + offset, &value, sizeof(value));
            fclose(maps);
            return;
        }
    }
    errx(1, "not tracked");
}

/* Each returns how many words it took. */
static int take_pair(const char *step, size_t a, size_t b)
{
    if (strcmp(step, "hold") == 0) {
        hold(a, b);
    } else if (strcmp(step, "churn") == 0) {
        churn(a, b);
    } else if (strcmp(step, "poke") == 0) {
        poke(a, (uint32_t)b);
    } else {
        errx(2, "no such step: %s", step);
    }
    return 3;
}

static int take_single(const char *step, size_t n)
{
    if (strcmp(step, "strdup") == 0) {
        while (n-- > 0)
            last = strdup("123456789");
    } else if (strcmp(step, "lookup") == 0) {
        while (n-- > 0)
            lookup(n);
    } else if (strcmp(step, "map") == 0) {
        touch(map_anonymous(n), n);
    } else if (strcmp(step, "maps") == 0) {
        map_apart(n);
    } else if (strcmp(step, "sleep") == 0) {
        pause_for(n);
    } else if (strcmp(step, "children") == 0) {
        spawn_children(n);
    } else if (strcmp(step, "kill") == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        raise((int)n);
    } else {
        return 0;
    }
    return 2;
}

static int take(char **words, const sigset_t *go)
{
    if (strcmp(words[0], "wait") == 0)
        return sigwaitinfo(go, NULL) > 0;
    if (strcmp(words[0], "free") == 0) {
        free(last);
        return 1;
    }
    if (strcmp(words[0], "close") == 0) {
        closefrom(3);
        return 1;
    }
    if (!words[1])
        errx(2, "%s needs a value", words[0]);
    if (strcmp(words[0], "exec") == 0) {
        execvp(words[1], words + 1);
        err(127, "%s", words[1]);
    }
    if (strcmp(words[0], "say") == 0) {
        say(words[1]);
        return 2;
    }
    if (take_single(words[0], number(words[1])))
        return 2;
    return take_pair(words[0], number(words[1]), number(words[2] ? words[2] : ""));
}

int main(int argc, char **argv)
{
    sigset_t go;

    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    alarm(LIFETIME_SECONDS);
    for (int i = 1; i < argc;)
        i += take(argv + i, &go);
    return 0;
}
