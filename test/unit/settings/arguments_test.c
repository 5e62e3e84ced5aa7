#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "settings/arguments.h"
#include "settings/table.h"

static struct mr_setting_list list;
static struct mr_setting_reader reader;
static struct mr_settings settings;
static struct mr_arguments arguments;
static struct mr_error error;

/* Splits `line` at spaces. The words last until the next call. */
static char **split(const char *line)
{
    static char copy[256], *words[32];
    char *rest = copy;

    (void)snprintf(copy, sizeof(copy), "%s", line);
    for (size_t i = 0; (words[i] = strsep(&rest, " ")); i++)
        continue;
    mr_setting_list_init(&list, mr_settings_table, "record");
    return words;
}

static int parse(const char *line)
{
    settings = (struct mr_settings){0};
    reader = (struct mr_setting_reader){.list = &list, .object = &settings};
    return mr_arguments_parse(&arguments, split(line), MR_OPERANDS_COMMAND, &reader, &error);
}

static void defaults_come_from_the_rows_and_flags_replace_them(void **state)
{
    (void)state;
    assert_int_equal(parse("true"), 0);
    assert_int_equal(settings.sampling.interval, MR_SECOND);
    assert_true(settings.sampling.children);
    assert_false(mr_setting_was_given(&reader, "interval"));

    assert_int_equal(parse("--interval 2 --interval=0m0.3s --no-children --detail LIGHT true"), 0);
    assert_int_equal(settings.sampling.interval, 300 * MR_MILLISECOND);
    assert_int_equal(settings.sampling.detail, MR_DETAIL_LIGHT);
    assert_false(settings.sampling.children);
    assert_true(mr_setting_was_given(&reader, "interval"));
}

static void options_end_at_the_program(void **state)
{
    (void)state;
    assert_int_equal(parse("--track detail ls --help -- x"), 0);
    assert_int_equal(settings.track_mode, MR_TRACK_DETAIL);
    assert_false(arguments.help);
    assert_string_equal(arguments.operands[0], "ls");
    assert_string_equal(arguments.operands[2], "--");
    assert_null(arguments.operands[4]);

    assert_int_equal(parse("--track ls"), 0);
    assert_int_equal(settings.track_mode, MR_TRACK_SUMMARY);
    assert_string_equal(arguments.operands[0], "ls");
}

static void assert_refused(const char *line, int result, const char *message)
{
    assert_int_equal(parse(line), result);
    assert_string_equal(error.message, message);
}

static void a_mistake_names_its_option(void **state)
{
    (void)state;
    assert_refused("--load --duration 1", MR_ARGUMENTS_MISUSED,
                   "--load needs a value: --load 'CMD'");
    assert_refused("--no-children=1", MR_ARGUMENTS_MISUSED, "--no-children takes no value");
    assert_refused("--dur 1", MR_ARGUMENTS_MISUSED,
                   "unknown option '--dur': did you mean '--duration'?");
    assert_refused("--load a --load b", -EINVAL, "--load can be given only once");
    assert_refused("--trim-every 1ms", -EINVAL,
                   "--trim-every: '1ms' is not between 10 ms and 24h00m");
}

static bool resolve(const char *line)
{
    assert_int_equal(parse(line), 0);
    return mr_settings_resolve_actions(&settings.actions, &reader);
}

static void periodic_disclaim_is_on_only_when_asked_for(void **state)
{
    (void)state;
    assert_true(resolve("--trim-every 1s --disclaim-after 2s"));
    assert_int_equal(settings.actions.disclaim_every, 0);
    assert_int_equal(settings.actions.after, 2 * MR_SECOND);

    assert_true(resolve("--disclaim heap --disclaim all"));
    assert_int_equal(settings.actions.disclaim_every, 5 * MR_SECOND);
    assert_int_equal(settings.actions.disclaim.categories, 1 << MR_HEAP);
    assert_true(settings.actions.disclaim.all && !settings.actions.disclaim.automatic);

    assert_true(resolve("--disclaim-every 5s"));
    assert_true(settings.actions.disclaim.automatic);
    assert_false(resolve("--disclaim-rate 128M"));
    assert_false(resolve("--disclaim-after 1s"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_come_from_the_rows_and_flags_replace_them),
        cmocka_unit_test(options_end_at_the_program),
        cmocka_unit_test(a_mistake_names_its_option),
        cmocka_unit_test(periodic_disclaim_is_on_only_when_asked_for),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
