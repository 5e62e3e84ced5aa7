/* A command line, a word a line, is completed and parsed. No command is run. */
#include "cli/cli.h"
#include "support/fuzz.h"

#define WORDS_MAX 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(cli_request_freep) struct cli_request *request = NULL;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer offers = {0};
    MR_CLEANUP(mr_freep) char *text = fuzz_text(data, size);
    char *words[WORDS_MAX + 1] = {0};
    struct mr_setting_list options;
    size_t count = 0;

    for (char *rest = text; rest && count < WORDS_MAX; count++)
        words[count] = strsep(&rest, "\n");

    const struct cli_command *command = cli_command_find(words[0]) ?: &cli_record;

    mr_setting_list_init(&options, command->options, command->name);
    if (count > 1)
        mr_arguments_complete(&offers, words + 1, command->operands, &options);

    const int status = cli_request_parse(&request, command, words + 1);
    assert(status == CLI_OK || status == CLI_USAGE);
    if (status != CLI_OK)
        return 0;
    assert(request->target.pid >= 0 && !(request->target.pid && request->target.name));
    assert(request->settings.duration >= 0);
    assert(command != &cli_record || (request->settings.sampling.interval >= MR_INTERVAL_MIN &&
                                      request->settings.sampling.cpu_budget > 0));
    for (char **operand = request->arguments.operands; *operand; operand++)
        assert(operand == request->arguments.operands || operand[-1] < *operand);
    return 0;
}
