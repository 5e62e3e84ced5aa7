#include "trim/trim.h"

#include <errno.h>

#include "base/buffer.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/process.h"

/* The longest wait for an idle process that another method can trim. */
#define IDLE_WITH_FALLBACK (500 * MR_MILLISECOND)

/* The first method that applies is used. */
static const struct mr_trim_method *const methods[] = {
    &mr_trim_by_tracker,
    &mr_trim_by_attach,
};

bool mr_trim_may_apply(const struct mr_process *process)
{
    for (size_t i = 0; i < MR_COUNT_OF(methods); i++)
        if (methods[i]->may_apply(process))
            return true;
    return false;
}

int mr_trim_find(const struct mr_trim_method **method, const struct mr_process *process,
                 const struct mr_layout *layout, struct mr_error *error)
{
    int refusal = -ENOENT;

    *method = NULL;
    for (size_t i = 0; i < MR_COUNT_OF(methods); i++) {
        int result = methods[i]->check(process, layout, error);

        if (result == 0) {
            *method = methods[i];
            return 0;
        }
        if (result != -ENOENT)
            refusal = result;
    }
    if (refusal != -ENOENT)
        return refusal;
    if (layout->runtime == MR_RUNTIME_UNSEEN)
        return mr_error_set(error, -EACCES,
                            "permission to inspect it is missing. Run as its user, or as root");
    return mr_error_set(error, -ENOENT, "it is not a HotSpot JVM, and is not tracked");
}

static int read_status(struct mr_status *status, const struct mr_process *process,
                       struct mr_error *error)
{
    return mr_status_read(process, status) < 0 ? mr_error_set(error, -ESRCH, "it has exited") : 0;
}

static int trim_and_measure(struct mr_trim_effect *effect, const struct mr_trim_method *method,
                            const struct mr_process *process, const struct mr_layout *layout,
                            const struct mr_hotspot_flags *hotspot, struct mr_trim_wait wait,
                            struct mr_error *error)
{
    struct mr_status before = {0}, after = {0};
    int result =
        layout && method->prepare ? method->prepare(process, hotspot, wait.deadline, error) : 0;

    if (result == 0)
        result = read_status(&before, process, error);
    if (result == 0)
        result = method->trim(process, hotspot, wait, error);
    if (result == 0)
        result = read_status(&after, process, error);
    if (result < 0)
        return mr_process_is_gone(process) ? mr_error_set(error, -ESRCH, "it has exited") : result;

    *effect = (struct mr_trim_effect){before.rss, after.rss, MR_ABSENT};
    if (before.rss_anon != MR_ABSENT && after.rss_anon != MR_ABSENT)
        effect->released = mr_bytes_less(before.rss_anon, after.rss_anon);
    return 0;
}

static const struct mr_trim_method *find_fallback(const struct mr_trim_method *method,
                                                  const struct mr_process *process,
                                                  const struct mr_layout *layout)
{
    bool is_later = false;

    for (size_t i = 0; i < MR_COUNT_OF(methods); i++) {
        if (is_later && methods[i]->check(process, layout, NULL) == 0)
            return methods[i];
        is_later |= methods[i] == method;
    }
    return NULL;
}

int mr_trim_apply(struct mr_trim_effect *effect, const struct mr_trim_method **method,
                  const struct mr_process *process, const struct mr_layout *layout,
                  const struct mr_hotspot_flags *hotspot, struct mr_trim_wait wait,
                  struct mr_error *error)
{
    const struct mr_trim_method *fallback = layout ? find_fallback(*method, process, layout) : NULL;

    if (fallback)
        wait.idle = MR_MIN(wait.idle / 2, IDLE_WITH_FALLBACK);
    int result = trim_and_measure(effect, *method, process, layout, hotspot, wait, error);
    if (result != -ETIME || !fallback || mr_deadline_has_passed(wait.deadline))
        return result;
    *method = fallback;
    return trim_and_measure(effect, *method, process, layout, hotspot, wait, error);
}

/*
 * Sets the error to the reason, how much a trim would free, and what else to try. Returns `code`.
 */
static int add_advice(int code, const char *reason, const struct mr_snapshot *snapshot,
                      bool tracked, struct mr_error *error)
{
    const uint64_t trimmable = snapshot->layout.malloc.trimmable;
    MR_CLEANUP(mr_buffer_free) struct mr_buffer more = {0};

    if (trimmable != MR_ABSENT && code != -ESRCH)
        mr_buffer_printf(&more, " A trim would give back %s.", mr_units_size(trimmable).text);
    if (!tracked && (code == -ENOENT || code == -ENOTSUP || code == -EPERM))
        mr_buffer_puts(&more, " To trim any program, start it with 'memrecorder --track -- CMD'.");
    return mr_error_set(error, code, "cannot trim process %d: %s.%s", snapshot->target.pid, reason,
                        mr_buffer_text(&more));
}

int mr_trim_once(struct mr_trim_result *result, const struct mr_process *process,
                 const struct mr_snapshot *snapshot, bool dry_run, int64_t timeout,
                 struct mr_error *error)
{
    const struct mr_layout *layout = &snapshot->layout;
    struct mr_error reason;

    mr_warnings_free(&result->warnings);
    *result = (struct mr_trim_result){
        .dry_run = dry_run,
        .snapshot = snapshot,
        .effect = {snapshot->totals.metrics[MR_RSS], MR_ABSENT, MR_ABSENT},
    };
    int status = mr_trim_find(&result->method, process, layout, &reason);
    if (result->method && !dry_run)
        status = mr_trim_apply(&result->effect, &result->method, process, layout, &layout->hotspot,
                               (struct mr_trim_wait){mr_deadline_after(timeout, NULL), timeout},
                               &reason);
    if (result->method && result->method->name_call && status != -ENOTSUP)
        result->method->name_call(process, result->call, sizeof(result->call));
    if (status == 0)
        return 0;

    if (status == -ENOTSUP)
        result->method = NULL;
    add_advice(status, reason.message, snapshot, mr_trim_by_tracker.may_apply(process), error);
    mr_warnings_add(&result->warnings, result->method ? "trim_failed" : "no_way_in", "%s",
                    error->message);
    return status;
}
