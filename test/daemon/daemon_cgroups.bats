#!/usr/bin/env bats
# The daemon follows containers, on a host whose cgroups are made of files.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../daemon
load ../cgroups

setup() {
    common_setup
    use_fake_host
    daemon_config 'containers = yes' 'interval = 100ms' 'cpu_budget = 20%' </dev/null
}

is_forgotten() {
    ! metric target_up "$1"
}

@test "each container is a target with its names as labels, until it has ended" {
    start_subject actor large=40M ready stay
    make_pod_container shop api-1 app a1 41 "$SUBJECT"
    start_daemon "${ON_HOST[@]}"
    await_metric 'resident_bytes shop_api-1_app malloc_large' '>= 40 * MiB'
    run scrape
    local labels='target="shop_api-1_app",namespace="shop",pod="api-1",container="app"'
    assert_line "memrecorder_cgroup_part_bytes{$labels,part=\"processes\"} $((41 << 20))"
    assert_line "memrecorder_cgroup_limit_bytes{$labels} $((256 << 20))"
    assert_line "memrecorder_cgroup_oom_kills_total{$labels} 0"
    assert_metric 'cgroup_part_bytes shop_api-1_app' "== $(metric cgroup_current_bytes)"

    kill "$SUBJECT"
    rm -r "$CGROUP"
    wait_until is_forgotten shop_api-1_app
    stop_daemon
    assert_json state/shop_api-1_app/*/report.json '.cgroup.pod == "api-1" and .complete'
}

@test "a killed container keeps its report and its count, and its restart is another run" {
    start_subject actor large=40M ready stay
    make_pod_container shop api-1 app a1 41 "$SUBJECT"
    start_daemon "${ON_HOST[@]}"
    await_metric heavy_samples_total '> 0'
    oom_kill "$CGROUP" "$SUBJECT"
    await_log 'shop_api-1_app: the OOM killer has ended a process'
    await_metric target_up '== 0'
    rm -r "$CGROUP"

    start_subject actor ready stay
    make_pod_container shop api-1 app a2 1 "$SUBJECT"
    await_metric 'runs_total shop_api-1_app' '== 2'
    assert_metric cgroup_oom_kills_total '== 1'
    stop_daemon
    assert_json state/shop_api-1_app/000001-*/report.json '.findings[0].cause == "oom_kill"'
    assert_json state/shop_api-1_app/000002-*/report.json '.cgroup.oom_kills == 0'
}

@test "a pod's sandbox is left out, and any name becomes a plain and unique one" {
    local id
    start_subject actor name=pause ready stay
    make_cgroup "cgroup/kubepods/pod1/$(container_id 5a)" 1 "$SUBJECT"
    start_subject actor ready stay
    make_cgroup "cgroup/docker/$(container_id 0b)" 1 "$SUBJECT"
    make_pod_container shop "$(printf 'p%.0s' {1..80})" app a1 1 "$SUBJECT"
    make_pod_container shop "$(printf 'p%.0s' {1..80})" proxy a2 1 "$SUBJECT"
    id=$(container_id d1)
    make_cgroup "cgroup/docker/$id" 1 "$SUBJECT"
    mkdir -p "lib/docker/containers/$id"
    printf %s '{"Name": "/..\"\n"}' >"lib/docker/containers/$id/config.v2.json"
    start_daemon "${ON_HOST[@]}"
    await_metric 'target_up 0b0000000000' '== 1'
    await_metric target_up '== 4'
    scrape | grep -F 'memrecorder_target_up{target="0.__",container="..\"\n"} 1'
    stop_daemon
    assert_equal "$(find state -mindepth 1 -maxdepth 1 | wc -l)" 4
}

@test "a reload turns containers on and off, and a section keeps its name" {
    start_subject actor ready stay
    make_pod_container shop api-1 app a1 41 "$SUBJECT"
    start_daemon "${ON_HOST[@]}"
    await_metric 'target_up shop_api-1_app' '== 1'
    pidfile_section shop_api-1_app | daemon_config 'containers = yes'
    reload_daemon
    await_metric target_up '== 2'
    scrape | grep -E '^memrecorder_target_up\{target="shop_api-1_app@[0-9a-f]{8}",namespace'
    daemon_config </dev/null
    reload_daemon
    run ! metric target_up
    stop_daemon
}

@test "a target that is given by its cgroup has that cgroup's figures" {
    start_subject actor ready stay
    make_cgroup cgroup/system.slice/api.service 41 "$SUBJECT"
    daemon_config <<<$'[target api]\ncgroup = system.slice/api.service'
    start_daemon "${ON_HOST[@]}"
    await_metric 'cgroup_working_set_bytes api' '== 42 * MiB'
    stop_daemon
}

@test "the DaemonSet's config is valid, and its mounts and its port are those that it needs" {
    gojq --yaml-input --slurp . "$ROOT/daemon/daemonset.yml" >objects.json
    json objects.json '.[0].data["memrecorderd.conf"]' >daemon.conf
    run memrecorderd --config daemon.conf --check
    assert_line --partial 'containers: each is a target'
    assert_line "metrics: http://0.0.0.0:$(json objects.json '.. | .containerPort? // empty')/metrics"
    assert_json objects.json '.[1].spec | .selector.matchLabels == .template.metadata.labels' \
        '.[1].spec.template.spec | [.volumes[].name] == [.containers[0].volumeMounts[].name]' \
        '[.. | .mountPath? // empty] | contains(["/sys/fs/cgroup", "/var/log/containers"])'
}

@test "the Containerfile installs every library that the programs load" {
    local library package
    need dpkg readelf
    grep -qx VERSION_CODENAME=bookworm /etc/os-release || skip "needs the image's Debian release"
    for library in libdw.so.1 $(readelf -d "$BUILD"/memrecorder{,d} | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p'); do
        package=$(dpkg -S "*/$library" | grep -F "/$(cc -print-multiarch)/" | head -n 1 | cut -d : -f 1)
        [[ $package =~ ^(libc6|libgcc-s1|lib.*san.*)$ ]] || # the base image's, or a sanitizer's
            grep -qw -- "$package" "$ROOT/Containerfile" ||
            fail "it lacks $package"
    done
}
