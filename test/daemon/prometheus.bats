#!/usr/bin/env bats
# Prometheus itself scrapes the daemon on loopback, and promtool tests the alert rules.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../daemon
load ../cgroups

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
        gojq -e '.data.result | map({(.metric | .target // .part // .category // "all"):
            (.value[1] | tonumber)}) | add' >result.json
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

@test "every query of the Grafana dashboard has an answer, for a container that was killed too" {
    local expression count=0
    use_fake_host
    start_subject actor large=40M ready stay
    make_pod_container shop api-1 app a1 127 "$SUBJECT"
    daemon_config 'containers = yes' 'interval = 100ms' </dev/null
    start_daemon "${ON_HOST[@]}"
    start_prometheus "$METRICS"
    wait_until query 'count_over_time(memrecorder_resident_bytes[1m]) > 3'
    replace "$CGROUP/memory.events" 'oom_kill 1'
    wait_until query 'memrecorder_cgroup_oom_kills_total == 1'
    scrape | promtool check metrics

    while read -r expression; do
        query "$expression" || fail "no answer to $expression"
        assert_json result.json 'all(. >= 0) and any(. > 0)'
        mv result.json "answer.$((++count)).json"
    done < <(json "$ROOT/daemon/grafana.json" '.panels[].targets[].expr,
        (.templating.list[].query | capture("^label_values.(?<series>.*), (?<name>[a-z]+).$")
            | "count by (\(.name)) (\(.series)) unless on (\(.name)) vector(0)")
        | gsub("[$]namespace"; "shop") | gsub("[$](pod|target)"; ".*") | gsub("[$]__rate_interval"; "1m")')
    assert_equal "$count" 10
    assert_json answer.1.json '. == {"shop_api-1_app": (128 * MiB)}'
    assert_json answer.3.json '. == {"shop_api-1_app": 0.5}'
}

@test "the alerts fire on leaks and thrash, and not on warm-ups, sawtooths, restarts or learning" {
    promtool check rules "$ROOT/daemon/alerts.yml"
    promtool test rules "$ROOT/test/fixtures/alerts.yml"
}
