#!/usr/bin/env bats
# The real Prometheus, on loopback, and the alert rules.

load helpers
load daemon
load metrics

setup() {
    common_setup
    need_prometheus
}

# start_prometheus URL...: scrapes each, with our rules loaded. Its address is then in $PROMETHEUS.
start_prometheus() {
    jq -n --arg rules "$ROOT/daemon/alerts.yml" '{
        global: {scrape_interval: "250ms"},
        rule_files: [$rules],
        scrape_configs: [{job_name: "memrecorder",
            static_configs: [{targets: [$ARGS.positional[] | split("/")[2]]}]}]
    }' --args "$@" >prometheus.yml
    background prometheus --config.file prometheus.yml --storage.tsdb.path tsdb \
        --web.listen-address 127.0.0.1:0 2>prometheus.log
    wait_until grep -q 'Listening on' prometheus.log || fail "$(cat prometheus.log)"
    PROMETHEUS=$(sed -n 's/.*Listening on.* address=\([0-9.:]*\).*/\1/p' prometheus.log)
}

# query PROMQL: fails if the answer is empty. result.json has its values, by target.
query() {
    curl -sf --noproxy '*' --data-urlencode "query=$1" "http://$PROMETHEUS/api/v1/query" |
        jq -e '.data.result | map({(.metric.target // "all"): (.value[1] | tonumber)}) | add' \
            >result.json
}

@test "Prometheus scrapes two daemons, and a query gives each subject's mean footprint" {
    start_target small anon=192M ready stay
    target_section small | daemon_config "state_dir = $SCRATCH/one"
    start_daemon
    first=$METRICS
    start_target large anon=256M memfd=64M ready stay
    target_section large | daemon_config "state_dir = $SCRATCH/two"
    start_daemon
    start_prometheus "$first" "$METRICS"
    wait_until query 'count(count_over_time(memrecorder_pss_bytes[1m]) > 12) == 2'

    query 'rate(memrecorder_footprint_byte_seconds_total[1m])
        / rate(memrecorder_observed_seconds_total[1m])'
    assert_near result.json .small '192 * MiB' 2%
    assert_near result.json .large '320 * MiB' 2%

    query 'avg_over_time(memrecorder_resident_bytes{category="shared_memory"}[1m])'
    assert_json result.json '. == {large: (64 * MiB)}'
    query 'sum(memrecorder_resident_bytes)'
    assert_near result.json .all '512 * MiB' 2%

    # The rules' own expressions fit the series that a real daemon gives.
    query 'memrecorder_resident_bytes + memrecorder_swapped_bytes
        and ignoring (category) (time() - memrecorder_run_start_time_seconds < 3600)'
    assert_json result.json 'keys == ["large", "small"]'

    kill "$SUBJECT"
    wait_until query 'absent(memrecorder_resident_bytes{target="large"})'
    query memrecorder_target_up
    assert_json result.json '. == {small: 1, large: 0}'
}

@test "the alerts fire on leaks and thrash, and not on warm-ups, teeth, restarts or learning" {
    promtool check rules "$ROOT/daemon/alerts.yml"
    promtool test rules "$ROOT/test/fixtures/alerts.yml"
}
