/* A command line, a word a line, under each command's options. No command is run. */
#include "analyze/budget.h"
#include "cli/options/gates.h"
#include "support/fuzz.h"

#define WORDS_MAX 32

static void check_status(int status)
{
    assert(status == CLI_OK || status == CLI_USAGE);
}

/* A command's own options are read inside it, so their values go to all the usual readers. */
static void read_value(const struct cli_option *option, const char *value)
{
    struct cli_gates gates = CLI_GATES_DEFAULT;
    struct cli_output output = {0};
    struct cli_target target = {0};
    struct mr_budgets limits = {0};
    struct mr_error error = {0};
    uint32_t categories = 0;
    double fraction;
    int64_t ns;

    if (option->id == CLI_PID) {
        assert(cli_target_take(&target, option, value) == CLI_USAGE || target.pid > 0);
    } else if (option->id == CLI_FORMAT) {
        check_status(cli_output_take(&output, option, value));
    } else if (option->id == CLI_MAX) {
        const bool added = fuzz_accepted(mr_budgets_add(&limits, value, &error), &error);

        assert(limits.count == added);
        free(limits.items);
    } else if (cli_gates_owns(option)) {
        check_status(cli_gates_take(&gates, option, value));
    } else {
        assert(cli_duration(option, value, &ns) == CLI_USAGE || ns > 0);
        assert(cli_percent(option, value, &fraction) == CLI_USAGE || fraction > 0);
        assert(cli_categories(option, value, &categories) == CLI_USAGE || categories != 0);
    }
}

static int take(void *context, const struct cli_option *option, const char *value)
{
    (void)context;
    assert(cli_value_is_optional(option) || (option->value ? value && value[0] : !value));
    if (value)
        read_value(option, value);
    return CLI_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct cli_command *const commands[] = {
        &cli_record,   &cli_snapshot, &cli_report, &cli_bench,  &cli_compare,
        &cli_disclaim, &cli_trim,     &cli_mark,   &cli_doctor,
    };
    MR_CLEANUP(mr_freep) char *text = fuzz_text(data, size);
    char *words[WORDS_MAX + 1] = {0}, **operands = NULL;
    const struct cli_command *command = commands[0];
    int count = 0;

    for (char *rest = text; rest && count < WORDS_MAX; count++) {
        words[count] = strsep(&rest, "\n");
        if (strcmp(words[count], "-h") == 0 || strcmp(words[count], "--help") == 0)
            return 0; /* it would exit */
    }
    for (size_t i = 0; i < MR_COUNT_OF(commands); i++) {
        if (count > 0 && strcmp(words[0], commands[i]->name) == 0)
            command = commands[i];
    }

    const int status = cli_parse(command, count, words, take, NULL, &operands);
    check_status(status);
    for (char **operand = operands; status == CLI_OK && *operand; operand++)
        assert(operand > words && (operand == operands || operand[-1] < *operand));
    return 0;
}
