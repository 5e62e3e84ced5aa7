/* The daemon's config. To read it again, as a reload does, must change nothing. */
#include "daemon/config/config.h"

#include "support/fuzz.h"

static void check_target(const struct daemon_target_config *target)
{
    assert(target->name[0] != '\0' && target->name[0] != '.' && !strchr(target->name, '/'));
    assert(target->match.kind != DAEMON_BY_PIDFILE || target->match.text[0] == '/');
    assert(target->settings.sampling.interval >= MR_INTERVAL_MIN);
    assert(target->settings.sampling.interval <= MR_INTERVAL_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(daemon_config_free) struct daemon_config config = {0};
    MR_CLEANUP(daemon_config_free) struct daemon_config again = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const char *path = fuzz_file(data, size);
    struct mr_error error = {0};

    if (!fuzz_accepted(daemon_config_load(&config, path, &error), &error))
        return 0;
    assert(config.defaults.settings.sampling.cpu_budget > 0);
    assert(config.caps.keep_size >= 2 * config.caps.segment_size);
    assert(!config.state_dir || config.state_dir[0] == '/');

    assert(daemon_config_load(&again, path, &error) == 0);
    assert(daemon_listen_equal(&config.listen, &again.listen));
    MR_FOR_EACH(target, &config.targets) {
        check_target(target);
        assert(daemon_target_config_equal(target,
                                          &again.targets.items[target - config.targets.items]));
    }
    daemon_config_describe(&config, &out);
    fuzz_check_text(&out);
    return 0;
}
