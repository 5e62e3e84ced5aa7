#include <getopt.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/guess.h"
#include "base/io.h"
#include "daemon/log.h"
#include "daemon/loop.h"
#include "launch/startup.h"

enum status {
    STATUS_GO_ON = -1,
    STATUS_OK = 0,
    STATUS_USAGE = 2,
    STATUS_FAILED = 3,
};

#define THREAD_STACK_BYTES MR_MIB
#define MALLOC_THRESHOLD_BYTES (128 * 1024)

static const char help[] =
    "Usage: memrecorderd [--config FILE] [--check]\n"
    "\n"
    "Records the memory of the services that FILE lists, and serves it to Prometheus.\n"
    "It stays in the foreground. SIGHUP reloads FILE, and SIGTERM closes every recording.\n"
    "\n"
    "  -c, --config FILE  the default is " DAEMON_CONFIG_PATH "\n"
    "      --check        read FILE, say what would be done, and exit\n"
    "  -h, --help         show this help\n"
    "  -V, --version      show the version\n"
    "\n"
    "See memrecorderd(8) and memrecorderd.conf(5).\n";

static const struct option options[] = {
    {"config", required_argument, NULL, 'c'},
    {"check", no_argument, NULL, 'k'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

struct request {
    const char *path;
    bool check;
};

static enum status print(const char *text)
{
    int result = mr_io_write_all(STDOUT_FILENO, text, strlen(text));

    if (result < 0)
        daemon_log(DAEMON_LOG_ERROR, "cannot write to standard output: %s", strerror(-result));
    return result < 0 ? STATUS_FAILED : STATUS_OK;
}

static enum status refuse_option(const char *word)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    struct mr_guess guess = {.typed = word + strspn(word, "-")};

    if (optopt && strncmp(word, "--", 2) != 0)
        word = letter;
    else
        for (const struct option *option = options; option->name; option++)
            mr_guess_offer(&guess, option->name);
    if (guess.nearest)
        daemon_log(DAEMON_LOG_ERROR, "unknown option '%s': did you mean '--%s'?", word,
                   guess.nearest);
    else
        daemon_log(DAEMON_LOG_ERROR, "unknown option '%s': see 'memrecorderd --help'", word);
    return STATUS_USAGE;
}

static enum status parse(int argc, char **argv, struct request *request)
{
    for (int key; (key = getopt_long(argc, argv, ":c:hV", options, NULL)) != -1;) {
        switch (key) {
        case 'c':
            request->path = optarg;
            break;
        case 'k':
            request->check = true;
            break;
        case 'h':
            return print(help);
        case 'V':
            return print("memrecorderd " MR_VERSION "\n");
        case ':':
            daemon_log(DAEMON_LOG_ERROR, "--config needs a file");
            return STATUS_USAGE;
        default:
            return refuse_option(argv[optind - 1]);
        }
    }
    if (optind == argc)
        return STATUS_GO_ON;
    daemon_log(DAEMON_LOG_ERROR, "unexpected argument '%s': give a config file with --config",
               argv[optind]);
    return STATUS_USAGE;
}

static enum status describe(const struct daemon_config *config)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    daemon_config_describe(config, &text);
    return print(mr_buffer_text(&text));
}

/*
 * Each of glibc's thread caches slowly fills with blocks that pin pages all over the heap: 2 MiB
 * after 5,000 runs. Only the environment at exec turns them off. If that fails, we go on with them.
 */
static void restart_without_thread_caches(char **argv)
{
#ifdef __GLIBC__
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it */
    const char *program = (const char *)getauxval(AT_EXECFN);

    /* With file capabilities the loader would drop the variable, again and again. */
    if (program && !getauxval(AT_SECURE) && !getenv("GLIBC_TUNABLES") &&
        setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 0) == 0)
        execv(program, argv);
#else
    (void)argv;
#endif
}

/* Each target has a thread and several descriptors. These are economies, so they may fail. */
static void prepare_for_many_targets(void)
{
    pthread_attr_t attributes;

    mr_startup_raise_descriptor_limit();
    /* Below the size of a huge page, a stack cannot be given one. */
    if (pthread_attr_init(&attributes) == 0) {
        (void)pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
        (void)pthread_setattr_default_np(&attributes);
        pthread_attr_destroy(&attributes);
    }
#ifdef __GLIBC__
    /* What one walk frees serves the next. Fixed thresholds do not rise with a large target. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, MALLOC_THRESHOLD_BYTES);
#endif
}

int main(int argc, char **argv)
{
    MR_CLEANUP(daemon_config_free) struct daemon_config config = {0};
    struct request request = {.path = DAEMON_CONFIG_PATH};
    struct mr_error error;

    mr_startup_hold_standard_streams();
    mr_startup_ignore_write_signals();
    daemon_log_open();

    const enum status status = parse(argc, argv, &request);
    if (status != STATUS_GO_ON)
        return status;
    if (!request.check) {
        daemon_loop_hold_reloads();
        restart_without_thread_caches(argv);
    }
    if (daemon_config_load(&config, request.path, &error) < 0) {
        daemon_log(DAEMON_LOG_ERROR, "%s", error.message);
        return STATUS_USAGE;
    }
    if (request.check)
        return describe(&config);

    prepare_for_many_targets();
    if (daemon_loop_run(&config, request.path, &error) < 0) {
        daemon_log(DAEMON_LOG_ERROR, "%s", error.message);
        return STATUS_FAILED;
    }
    return STATUS_OK;
}
