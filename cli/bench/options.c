/* The options that `bench` and `tune` share. */
#include "cli/bench/bench.h"

#define FIELD(member) MR_FIELD(struct cli_bench_runner, member)

/* clang-format off */
const struct mr_setting cli_bench_options[] = {
    {.flag = "warmup", .letter = 'w', .kind = &mr_kind_count, FIELD(warmup_runs),
     .initial = "0", .max = MR_RUNS_MAX,
     .value = "N", .help = "uncounted runs of each command before the others",
     .manual = "Uncounted runs of each command before the others. The first run after a build or a boot "
               "finds the page cache cold, and maps other pages than later ones."},

    {.flag = "setup", .letter = 's', .kind = &mr_kind_shell_command, FIELD(setup),
     .value = "CMD", .help = "run this once, before all runs"},

    {.flag = "cleanup", .letter = 'c', .kind = &mr_kind_shell_command, FIELD(cleanup),
     .value = "CMD", .help = "run this once, after all runs",
     .manual = "Run this once after all runs, also after a failure or an interruption."},

    {.flag = "show-output", .kind = &mr_kind_switch, FIELD(show_output),
     .help = "always show the commands' output",
     .manual = "Let the commands write to standard output and error."},
    {0},
};
/* clang-format on */
