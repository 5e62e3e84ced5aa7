#!/usr/bin/env bats
# The daemon in a container, with what daemon/daemonset.yml gives it. Podman stands in for the
# kubelet, and the test makes the link that names a pod's container.

load ../helpers
load ../daemon
load guest
load containers
load charges

@test "with two capabilities, it names another user's container, reads it and explains its kill" {
    use_nobody
    start_workload tmpfs
    mkdir names state
    ln -s /nowhere "names/api-7d4b9_shop_app-$ID.log"
    daemon_config 'containers = yes' </dev/null
    cp "$BUILD/memrecorderd" bin
    NETWORK=host podman_run daemon --pid host --memory 512m --read-only --read-only-tmpfs=false \
        --cap-drop all --cap-add sys_ptrace,dac_read_search --security-opt no-new-privileges \
        --volume "$CGROUPS:$CGROUPS:ro" --volume "$SCRATCH/names:/var/log/containers:ro"
    start_daemon "${PODMAN_RUN[@]}"

    local target=shop_api-7d4b9_app label
    await_metric "resident_bytes $target libraries" '> 0'
    await_metric "cgroup_limit_bytes $target" "== $LIMIT"
    run -0 grep '^memrecorder_cgroup_limit_bytes' <(scrape)
    for label in 'namespace="shop"' 'pod="api-7d4b9"' 'container="app"'; do
        assert_output --partial "$label"
    done

    resume
    await_container 137
    await_metric "cgroup_oom_kills_total $target" '== 1'
    stop_daemon
    assert_killed "state/$target"/*/report.json "$PID" file_filler unmapped_shmem
}
