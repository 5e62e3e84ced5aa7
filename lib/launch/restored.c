#include "launch/restored.h"

#include <string.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sample/restore.h"

bool mr_restored_is_running(const struct mr_launch *launch, const struct mr_watch *watch)
{
    const struct mr_process *program = mr_watch_restored(watch);

    return launch->reaped && mr_launch_status(launch) == 0 && program &&
           !mr_process_is_gone(program);
}

void mr_restored_reap(struct mr_restored *restored, struct mr_launch *launch,
                      const struct mr_watch *watch, pid_t pid)
{
    const struct mr_process *program = mr_watch_restored(watch);
    const bool had_ended = launch->reaped;
    const int status = mr_launch_reap(launch, pid);

    if (program && pid == program->pid && !restored->reaped)
        *restored = (struct mr_restored){had_ended, true, status};
}

static bool has_word_with(char *const command[], const char *text)
{
    for (; *command; command++)
        if (strstr(*command, text))
            return true;
    return false;
}

static void warn_of_failure(struct mr_watch *watch)
{
    const struct mr_warning warning = {
        "restore_failed",
        "no restored program was seen. If criu said 'File exists', a pid of the image was in use, "
        "perhaps by memrecorder or its --ready probe. Give the restore its own pids: put 'unshare "
        "--pid --fork --mount-proc' before criu, or use criu-ns",
    };

    mr_watch_send(watch, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
}

void mr_restored_finish(const struct mr_restored *restored, struct mr_launch *launch,
                        struct mr_watch *watch, char *const command[])
{
    const struct mr_process *program = mr_watch_restored(watch);
    const bool is_restore = (has_word_with(command, "criu") && has_word_with(command, "restore")) ||
                            has_word_with(command, "-XX:CRaCRestoreFrom");

    if (!program && is_restore && launch->exit_code == 1)
        warn_of_failure(watch);

    /* A script that outlives the program may have ended it on purpose, and has its own status. */
    if (!program || launch->exit_code != 0 ||
        !(restored->outlived_command || mr_is_criu_name(mr_text_base_name(command[0]))))
        return;

    int status = restored->reaped ? restored->status : mr_process_exit_status(program);

    /* A program that exited just before criu did has become our zombie, and still has its pid. */
    if (status < 0)
        (void)waitpid(program->pid, &status, WNOHANG);
    if (status >= 0)
        mr_launch_set_status(launch, status);
}
