#include "record/member.h"

#include <errno.h>

int mr_member_open(struct mr_member **member, pid_t pid, struct mr_error *error)
{
    MR_CLEANUP(mr_member_releasep) struct mr_member *opened = malloc(sizeof(*opened));
    if (!opened)
        return mr_error_set_errno(error, -ENOMEM, "cannot follow process %d", pid);
    *opened = (struct mr_member){.process = MR_PROCESS_NONE, .references = 1, .status_fd = -1};

    int result = mr_process_open(&opened->process, pid, error);
    if (result < 0)
        return result;
    result = mr_counters_read(&opened->process, &opened->status_fd, &opened->counters);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot read /proc/%d/status", pid);

    *member = opened;
    opened = NULL;
    return 0;
}

void mr_member_releasep(struct mr_member **member)
{
    struct mr_member *released = *member;

    *member = NULL;
    if (!released || --released->references > 0)
        return;
    mr_live_classifier_free(&released->walked.classifier);
    mr_gauges_free(&released->walked.result.gauges);
    mr_regions_free(&released->walked.regions);
    mr_closep(&released->status_fd);
    mr_process_close(&released->process);
    free(released);
}
