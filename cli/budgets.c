#include <errno.h>

#include "analyze/budget.h"
#include "cli.h"

static struct mr_budgets limits;

int cli_budgets_take(const char *value)
{
    struct mr_error error;
    int result = mr_budgets_add(&limits, value, &error);

    if (result < 0)
        return cli_fail(result == -ENOMEM ? CLI_FAILED : CLI_USAGE, "--max: %s", error.message);
    return CLI_OK;
}

int cli_budgets_judge(struct mr_report *report)
{
    int failed = limits.count > 0 ? mr_budgets_judge(&limits, report) : 0;

    if (failed < 0)
        return cli_fail_memory();
    return failed > 0 ? CLI_GATE_FAILED : CLI_OK;
}
