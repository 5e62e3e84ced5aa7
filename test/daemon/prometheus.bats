#!/usr/bin/env bats
# Prometheus itself scrapes the daemon on loopback, and promtool tests the alert rules.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../daemon

setup() {
    common_setup
    need_prometheus
}

# start_prometheus URL...: scrapes each, with our rules loaded. Its address is then in $PROMETHEUS.
start_prometheus() {
    gojq -n --arg rules "$ROOT/daemon/alerts.yml" '{
        global: {scrape_interval: "250ms"},
        rule_files: [$rules],
        scrape_configs: [{job_name: "memrecorder",
            static_configs: [{targets: [$ARGS.positional[] | split("/")[2]]}]}]
    }' --args "$@" >prometheus.yml
    background prometheus --config.file prometheus.yml --storage.tsdb.path tsdb \
        --scrape.discovery-reload-interval 100ms --web.listen-address 127.0.0.1:0 2>prometheus.log
    wait_until grep -q 'Listening on' prometheus.log || fail "$(cat prometheus.log)"
    PROMETHEUS=$(sed -n 's/.*Listening on.* address=\([0-9.:]*\).*/\1/p' prometheus.log)
}

# query PROMQL: fails if the answer is empty. result.json has its values, by target.
query() {
    curl -sf --noproxy '*' --data-urlencode "query=$1" "http://$PROMETHEUS/api/v1/query" |
        gojq -e '.data.result | map({(.metric.target // "all"): (.value[1] | tonumber)}) | add' \
            >result.json
}

@test "Prometheus scrapes two daemons, and a query gives each subject's mean footprint" {
    local first small large
    start_target small anon=64M ready stay
    small=$(proc_bytes "$SUBJECT" smaps_rollup Rss)
    target_section small | daemon_config "state_dir = $SCRATCH/one"
    start_daemon
    first=$METRICS
    start_target large anon=80M memfd=16M ready stay
    large=$(proc_bytes "$SUBJECT" smaps_rollup Rss)
    target_section large | daemon_config "state_dir = $SCRATCH/two"
    start_daemon
    start_prometheus "$first" "$METRICS"
    wait_until query 'count(count_over_time(memrecorder_pss_bytes[1m]) > 3) == 2'

    query 'rate(memrecorder_footprint_byte_seconds_total[1m])
        / rate(memrecorder_observed_seconds_total[1m])'
    assert_near result.json .small "$small" 2%
    assert_near result.json .large "$large" 2%

    query 'avg_over_time(memrecorder_resident_bytes{category="shared_memory"}[1m])'
    assert_json result.json '. == {large: (16 * MiB)}'
    query 'sum(memrecorder_resident_bytes)'
    assert_near result.json .all "$small + $large" 2%

    # The rules' own expressions fit the series that a real daemon gives.
    query 'memrecorder_resident_bytes + memrecorder_swapped_bytes
        and ignoring (category) (time() - memrecorder_run_start_time_seconds < 3600)'
    assert_json result.json 'keys == ["large", "small"]'

    kill "$SUBJECT"
    wait_until query 'absent(memrecorder_resident_bytes{target="large"})'
    query memrecorder_target_up
    assert_json result.json '. == {small: 1, large: 0}'
}

@test "the alerts fire on leaks and thrash, and not on warm-ups, sawtooths, restarts or learning" {
    promtool check rules "$ROOT/daemon/alerts.yml"
    promtool test rules "$ROOT/test/fixtures/alerts.yml"
}
