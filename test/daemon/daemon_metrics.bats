#!/usr/bin/env bats
# The figures that the daemon serves, and its textfile.
# bats file_tags=slow

load ../helpers
load ../daemon

assert_promtool_accepts() {
    run promtool check metrics <"$1"
    assert_success
    assert_output ''
}

@test "known subjects' figures are served: categories, memory outside RSS, and light samples alone" {
    start_target api anon=64M memfd=16M fork=1 ready stay
    start_target light anon=8M ready stay
    start_subject shmem_holder written 32M
    {
        target_section api 'detail = full'
        target_section light 'detail = light'
        pidfile_section outside
    } | daemon_config
    start_daemon
    await_metric 'processes api' '== 2'
    await_metric 'resident_bytes api shared_memory' '== 16 * MiB'
    await_metric 'resident_bytes api' '> 144 * MiB && value < 152 * MiB'
    assert_metric 'rss_bytes api' '> 143 * MiB && value < 152 * MiB'
    assert_metric 'pss_bytes api' '> 80 * MiB && value < 84 * MiB'
    assert_metric 'anon_swap_bytes api' '> 64 * MiB && value < 66 * MiB'
    assert_metric 'swap_bytes api' '== 0'
    assert_metric daemon_open_fds '> 3'
    assert_metric daemon_cpu_seconds_total '> 0'

    await_metric 'unmapped_shmem_bytes outside' '== 32 * MiB'
    assert_metric 'rss_bytes outside' '< 4 * MiB'
    assert_metric 'hugetlb_bytes outside' '== 0'
    assert_metric 'huge_pages_bytes outside' '< 4 * MiB'
    assert_metric 'lazy_free_bytes outside' '== 0'
    assert_metric 'unreadable_bytes outside' '== 0'

    await_metric 'rss_bytes light' '> 8 * MiB'
    await_increase 'observed_seconds_total light'
    assert_metric 'failed_samples_total light' '== 0'
    scrape >all.prom
    run -1 grep -E '_(resident|pss_|anon_swap|heavy_sample_age|disclaim|trim).*"light"' all.prom
    stop_daemon
}

@test "a target that is gone keeps its counters, which agree with its reports, and has no gauges" {
    local size
    target_section api | daemon_config
    for size in 8 24; do
        start_target api ready wait "anon=${size}M" wait
        [[ -v DAEMON ]] || start_daemon
        await_metric 'resident_bytes api' '> 0'
        advance
        await_metric 'rss_bytes api' "> $size * MiB"
        advance
        await_metric 'target_up api' '== 0'
    done
    assert_metric 'runs_total api' '== 2'
    scrape >gone.prom
    stop_daemon

    run bash -c "grep '{target=' gone.prom | grep -v '_total{'"
    assert_output 'memrecorder_target_up{target="api"} 0'
    gojq -s '[.[].footprint.rss.auc_byte_seconds] | add' state/api/*/report.json >area.json
    assert_near area.json . "$(sed -n 's/^memrecorder_footprint_byte.* //p' gone.prom)" 0.001%
}

@test "disclaim is counted by category, only where it is configured, and only after start-up" {
    need_page_out
    local settings=('disclaim = mapped_files' 'disclaim_every = 100ms')
    make_file one 16
    make_file two 16
    start_target api file=one ready stay
    start_target unconfigured file=two ready stay
    # A program counts as starting up for as long as its RSS keeps rising.
    start_subject leaker pages 2M 512M 4K
    {
        target_section api "${settings[@]}"
        target_section unconfigured
        pidfile_section starting "${settings[@]}"
    } | daemon_config 'cpu_budget = 100%'
    start_daemon
    await_metric 'disclaim_paged_out_bytes_total api mapped_files' '> 8 * MiB'
    await_metric 'resident_bytes api mapped_files' '< 8 * MiB'
    await_increase 'disclaim_rounds_total api'
    assert_metric 'disclaim_paged_out_bytes_total api libraries' '== 0'
    assert_metric 'major_faults_total api' '>= 0'
    assert_metric 'target_up starting' '== 1'
    refute metric_is 'disclaim_rounds_total starting' '> 0'
    refute metric_is 'disclaim_rounds_total unconfigured' '> 0'
    stop_daemon
}

@test "with every feature on, promtool accepts the metrics and the docs name each one" {
    need_prometheus
    need_page_out
    need_memory_access
    start_subject env "LD_PRELOAD=$BUILD/libmemrecorder-track.so" freed_heap busy
    pidfile_section api 'disclaim = libraries' 'disclaim_every = 100ms' 'trim_every = 100ms' \
        'disclaim_after = 100ms' | daemon_config "textfile = $SCRATCH/m.prom" 'cpu_budget = 100%'
    start_daemon
    await_metric 'disclaim_rounds_total api' '> 1'
    await_metric 'trim_released_bytes_total api' '> 0'
    await_metric 'resident_bytes api' '> 0'
    scrape >all.prom
    stop_daemon
    assert_promtool_accepts all.prom

    sed -n 's/^# TYPE memrecorder_\([a-z_]*\) .*/\1/p' all.prom >served
    grep -qx build_info served
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    grep -rohE '`[a-z_]+`' "$ROOT/docs" | sed 's/`//g; s/^memrecorder_//' >documented
    run -1 grep -vxFf documented served
}

@test "the textfile is replaced whole, recovers from a failure, and goes at exit" {
    need_prometheus
    mkdir texts
    start_target api ready stay
    target_section api | daemon_config 'listen = off' "textfile = $SCRATCH/texts/m.prom"
    umask 077
    start_daemon
    wait_until test -e texts/m.prom
    mv texts moved
    await_log 'cannot write the textfile .*m.prom: No such file'
    cp moved/m.prom first.prom
    ln moved/m.prom kept.prom
    mv moved texts
    await_log 'is being written again'

    cmp first.prom kept.prom
    grep -q '^memrecorder_textfile_write_errors_total [1-9]' texts/m.prom
    grep -q '^memrecorder_resident_bytes{target="api"' texts/m.prom
    assert_equal "$(stat -c %a texts/m.prom)" 644
    assert_promtool_accepts texts/m.prom
    stop_daemon
    assert_equal "$(ls -A texts)" ''
}

@test "a textfile that cannot be written, or would replace something else, is refused" {
    mkfifo pipe.prom
    for case in 'none/m.prom: No such file' 'pipe.prom: it is not a plain file'; do
        target_section api | daemon_config "textfile = $SCRATCH/${case%%:*}"
        run timeout "$PATIENCE_SECONDS" memrecorderd --config daemon.conf
        assert_failure 3
        assert_output --partial "$case"
    done
    [[ -p pipe.prom ]]
}
