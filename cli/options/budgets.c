#include <errno.h>
#include <math.h>

#include "analyze/budget.h"
#include "analyze/compare/runs.h"
#include "base/array.h"
#include "cli/cli.h"

static struct mr_budgets limits;

int cli_budgets_take(const char *value)
{
    struct mr_error error;
    int result = mr_budgets_add(&limits, value, &error);

    if (result < 0)
        return cli_fail(result == -ENOMEM ? CLI_FAILED : CLI_USAGE, "--max: %s", error.message);
    return CLI_OK;
}

int cli_budgets_status(const struct mr_report *report)
{
    int status = CLI_OK;

    MR_FOR_EACH(budget, &report->budgets) {
        if (isnan(budget->value) && mr_run_is_sound(report))
            return CLI_FAILED;
        if (!budget->passes)
            status = CLI_GATE_FAILED;
    }
    return status;
}

int cli_budgets_judge(struct mr_report *report)
{
    if (limits.count == 0)
        return CLI_OK;
    return mr_budgets_judge(&limits, report) < 0 ? cli_fail_memory() : cli_budgets_status(report);
}
