/* The result of `tune` as JSON. */
#include "output/tune.h"

#include <math.h>
#include <string.h>

#include "output/formats/json.h"

static void add_environment(cJSON *parent, const struct mr_candidate *candidate)
{
    cJSON *object = mr_json_object(parent, "environment");

    for (char *const *variable = candidate->environment; *variable; variable++) {
        const int length = (int)strcspn(*variable, "=");

        mr_json_string(object, mr_phrase("%.*s", length, *variable).text, *variable + length + 1);
    }
    mr_json_bytes(parent, "saves_bytes", candidate->saves);
    mr_json_bytes(parent, "heap_limit_bytes", candidate->heap_limit ?: MR_ABSENT);
    mr_json_bytes(parent, "heap_live_bytes",
                  candidate->heap_limit ? candidate->heap_live : MR_ABSENT);
}

static void add_estimate(cJSON *object, const char *name, struct mr_estimate estimate)
{
    mr_json_number(object, mr_phrase("%s_change", name).text, estimate.change);

    cJSON *interval =
        mr_json_array_if(object, mr_phrase("%s_interval", name).text, isfinite(estimate.low));

    mr_json_number(interval, NULL, estimate.low);
    mr_json_number(interval, NULL, estimate.high);
}

static void add_trial(cJSON *object, const struct mr_trial *trial)
{
    mr_json_integer(object, "runs", (int64_t)trial->count);
    mr_output_json_amount(object, "base_memory_bytes", MR_UNIT_BYTES, trial->mean.base.memory);
    mr_output_json_amount(object, "memory_bytes", MR_UNIT_BYTES, trial->mean.tuned.memory);
    add_estimate(object, "memory", trial->memory);
    mr_json_number(object, "base_score", trial->mean.base.speed);
    mr_json_number(object, "score", trial->mean.tuned.speed);
    add_estimate(object, "score", trial->speed);
}

static void add_candidate(cJSON *object, const struct mr_candidate *candidate)
{
    add_environment(object, candidate);
    mr_json_string(object, "result", mr_candidate_state_names[candidate->state]);
    mr_json_nonempty(object, "failure", candidate->failure);
    add_trial(object, &candidate->screening);
    add_trial(mr_json_object_if(object, "confirmation", candidate->confirmation.count > 0),
              &candidate->confirmation);
}

int mr_output_tune_json(struct mr_buffer *out, const struct mr_tuning *tuning)
{
    static const char *const speeds[] = {[MR_SPEED_SCORE] = "score",
                                         [MR_SPEED_LOAD_TIME] = "load_time",
                                         [MR_SPEED_RUN_TIME] = "run_time"};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer advice = {0};
    const struct mr_candidate *best = mr_tuning_recommended(tuning);
    cJSON *root = mr_output_json_begin("memrecorder.tune/1");

    mr_json_string(root, "command", tuning->command);
    mr_json_string(root, "metric", mr_figure_name(&tuning->figure).text);
    mr_json_string(root, "throughput", speeds[tuning->speed]);
    mr_json_number(root, "max_slowdown", tuning->max_slowdown);
    mr_json_bool(root, "complete", tuning->complete);
    mr_output_findings_json(root, &tuning->findings);

    cJSON *list = mr_json_array(root, "candidates");
    for (size_t i = 0; i < tuning->count; i++)
        add_candidate(mr_json_object(list, NULL), &tuning->items[i]);

    cJSON *recommended = mr_json_object_if(root, "recommended", best);
    if (best) {
        add_environment(recommended, best);
        add_trial(recommended, &best->confirmation);
        mr_tune_put_advice(&advice, tuning, best);
        mr_json_string(recommended, "advice", mr_buffer_text(&advice));
    }
    out->failed |= advice.failed;
    return mr_output_json_finish(out, root, &tuning->warnings);
}
