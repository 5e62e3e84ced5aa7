#include "model/finding.h"

#include <errno.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"

int mr_findings_add(struct mr_findings *findings, const struct mr_finding *finding)
{
    if (findings->count == MR_FINDINGS_MAX)
        return 0;

    struct mr_finding *at = MR_PUSH(findings);

    if (!at)
        return -ENOMEM;
    for (; at > findings->items && at[-1].bytes < finding->bytes; at--)
        at[0] = at[-1];
    *at = *finding;
    return 0;
}

const struct mr_finding *mr_findings_find(const struct mr_findings *findings, const char *cause)
{
    MR_FOR_EACH(finding, findings)
        if (strcmp(finding->cause, cause) == 0)
            return finding;
    return NULL;
}

void mr_findings_free(struct mr_findings *findings)
{
    free(findings->items);
    *findings = (struct mr_findings){0};
}

void mr_findings_other_warnings(const struct mr_findings *findings, const struct mr_warnings *all,
                                struct mr_warnings *rest)
{
    MR_FOR_EACH(warning, all) {
        const char *cause = "";

        if (strcmp(warning->code, "steady_growth") == 0)
            cause = "leak";
        else if (strcmp(warning->code, "malloc_free_growth") == 0)
            cause = "fragmentation";
        if (!cause[0] || !mr_findings_find(findings, cause))
            mr_warnings_add(rest, warning->code, "%s", warning->message);
    }
}

void mr_variable_put(struct mr_buffer *out, const char *name, const char *value)
{
    mr_buffer_printf(out, "%s=", name);
    mr_text_shell_word(out, value);
}
