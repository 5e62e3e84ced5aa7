#include <string.h>

#include "base/containers.h"
#include "cli/cli.h"

const struct cli_command *const cli_commands[] = {
    &cli_record, &cli_snapshot, &cli_top,      &cli_report, &cli_bench, &cli_compare, &cli_tune,
    &cli_leaks,  &cli_cold,     &cli_disclaim, &cli_trim,   &cli_mark,  &cli_doctor,  NULL,
};

const struct cli_command *cli_command_find(const char *name)
{
    const struct cli_command *const *command = cli_commands;

    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
}

int cli_request_parse(struct cli_request **request, const struct cli_command *command, char **words)
{
    struct cli_request *made = calloc(1, command->request_size);
    struct mr_error error;

    *request = made;
    if (!made)
        return cli_fail_memory();
    made->command = command;
    made->gates.options = (struct mr_compare_options)MR_COMPARE_DEFAULT;
    made->reader =
        (struct mr_setting_reader){.list = &made->options, .object = made, .inputs = &made->inputs};
    mr_setting_list_init(&made->options, command->options, command->name);

    const int result =
        mr_arguments_parse(&made->arguments, words, command->operands, &made->reader, &error);

    if (result == MR_ARGUMENTS_MISUSED)
        return cli_usage(command, "%s", error.message);
    if (result < 0)
        return cli_fail_input(result, &error);
    MR_FOR_EACH(input, &made->inputs) {
        const int status = cli_protect_input(input->bytes);

        if (status != CLI_OK)
            return status;
    }
    return CLI_OK;
}

void cli_request_freep(struct cli_request **request)
{
    if (!*request)
        return;
    if ((*request)->command->release)
        (*request)->command->release(*request);
    free((*request)->settings.budgets.items);
    mr_index_free(&(*request)->inputs);
    mr_freep((void *)request);
}
