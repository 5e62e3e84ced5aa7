#include <string.h>
#include <sys/auxv.h>

#include "base/io.h"
#include "daemon/log.h"
#include "daemon/loop.h"
#include "launch/self.h"
#include "settings/arguments.h"

enum status {
    STATUS_OK = 0,
    STATUS_USAGE = 2,
    STATUS_FAILED = 3,
};

#define HELP_COLUMNS 80
#define TUNABLES "glibc.malloc.tcache_count=0:glibc.pthread.stack_cache_size=4194304"

static enum status write_stdout(const struct mr_buffer *text)
{
    const int result = mr_io_write_all(STDOUT_FILENO, text->data, text->length);

    if (result < 0)
        daemon_log(DAEMON_LOG_ERROR, "cannot write to standard output: %s", strerror(-result));
    return result < 0 ? STATUS_FAILED : STATUS_OK;
}

static enum status log_failure(enum status status, const struct mr_error *error)
{
    daemon_log(DAEMON_LOG_ERROR, "%s", error->message);
    return status;
}

static void append_help(struct mr_buffer *out, const struct mr_setting_list *options)
{
    mr_buffer_puts(
        out, "Usage: memrecorderd [--config FILE] [--check]\n\n"
             "Records the memory of the services that FILE lists, and serves it to Prometheus.\n"
             "It stays in the foreground. SIGHUP reloads FILE, and SIGTERM closes every recording."
             "\n\n");
    mr_arguments_help(out, &(struct mr_style){.columns = HELP_COLUMNS}, options);
    mr_buffer_puts(out, "\nSee memrecorderd(8) and memrecorderd.conf(5).\n");
}

/*
 * Two of glibc's caches would grow with restarts. malloc's thread caches fill with blocks that pin
 * pages all over the heap: 2 MiB after 5,000 runs. The stacks of up to 39 threads that have exited
 * keep about 28 KiB each. Only the environment at exec limits them. If that fails, we go on.
 */
static void restart_with_small_caches(char **argv)
{
#ifdef __GLIBC__
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it */
    const char *program = (const char *)getauxval(AT_EXECFN);

    /* With file capabilities the loader would drop the variable, again and again. */
    if (program && !getauxval(AT_SECURE) && !getenv("GLIBC_TUNABLES") &&
        setenv("GLIBC_TUNABLES", TUNABLES, 0) == 0)
        execv(program, argv);
#else
    (void)argv;
#endif
}

static enum status run(const struct daemon_options *options, char **argv)
{
    MR_CLEANUP(daemon_config_free) struct daemon_config config = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct mr_error error;

    if (!options->check) {
        daemon_loop_hold_reloads();
        restart_with_small_caches(argv);
    }
    if (daemon_config_load(&config, options->config_path, &error) < 0)
        return log_failure(STATUS_USAGE, &error);
    if (options->check) {
        daemon_config_describe(&config, &text);
        return write_stdout(&text);
    }
    mr_startup_prepare_to_watch();
    if (daemon_loop_run(&config, options->config_path, &error) < 0)
        return log_failure(STATUS_FAILED, &error);
    return STATUS_OK;
}

/* Answers --help, --version and --complete, or prints an error. Returns true to go on. */
static bool parse_arguments(struct daemon_options *options, int argc, char **argv,
                            enum status *status)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct mr_setting_list list;
    struct mr_setting_reader reader = {.list = &list, .object = options};
    struct mr_arguments arguments;
    struct mr_error error;

    mr_setting_list_init(&list, daemon_options, "memrecorderd");
    if (argc > 2 && strcmp(argv[1], "--complete") == 0) {
        mr_arguments_complete(&text, argv + 2, MR_OPERANDS_NONE, &list);
    } else if (mr_arguments_parse(&arguments, argv + (argc > 0), MR_OPERANDS_TEXT, &reader,
                                  &error) < 0) {
        *status = log_failure(STATUS_USAGE, &error);
        return false;
    } else if (arguments.help) {
        append_help(&text, &list);
    } else if (options->version) {
        mr_buffer_puts(&text, "memrecorderd " MR_VERSION "\n");
    } else if (arguments.operands[0]) {
        daemon_log(DAEMON_LOG_ERROR, "unexpected argument '%s': give a config file with --config",
                   arguments.operands[0]);
        *status = STATUS_USAGE;
        return false;
    } else {
        return true;
    }
    *status = write_stdout(&text);
    return false;
}

int main(int argc, char **argv)
{
    struct daemon_options options = {0};
    enum status status = STATUS_OK;

    mr_startup_hold_standard_streams();
    mr_startup_ignore_write_signals();
    daemon_log_open();
    if (parse_arguments(&options, argc, argv, &status))
        status = run(&options, argv);
    return (int)status;
}
