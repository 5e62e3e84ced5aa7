# Podman's containers, and four workloads for them. Load helpers, hotspot and guest first.
#
# A container's root is an overlay of the guest's own, so there is no image. It has no network and
# no swap, and works in a folder of $SCRATCH that has its name.
# shellcheck disable=SC2153 # guest.bash sets CGROUPS

LIMIT=$((192 << 20))

containers_setup() {
    guest_setup
    need podman crun
    local manager=cgroupfs
    [[ ! -d /run/systemd/system ]] || manager=systemd
    export CONTAINERS_CONF=$SCRATCH/containers.conf
    printf '%s\n' '[engine]' "cgroup_manager = '$manager'" "events_logger = 'none'" \
        "runtime = 'crun'" '[containers]' "log_driver = 'k8s-file'" >"$CONTAINERS_CONF"
    HAS_PODMAN=true
}

containers_teardown() {
    local status=0
    [[ -z ${HAS_PODMAN-} ]] || podman rm --all --force --time 0 >/dev/null || status=$?
    common_teardown && return "$status"
}

setup() {
    containers_setup
}

teardown() {
    containers_teardown
}

# podman_run NAME [OPTION...]: sets the array PODMAN_RUN to a prefix that runs a command in a new
# container. With NETWORK=host it has the guest's loopback.
podman_run() {
    mkdir -p "$SCRATCH/$1"
    chmod a+rx "$SCRATCH"
    chmod a+rwx "$SCRATCH/$1"
    PODMAN_RUN=(podman run --name "$1" --network "${NETWORK:-none}" --env "PATH=$PATH"
        --volume "$SCRATCH:$SCRATCH" --workdir "$SCRATCH/$1" "${@:2}" --rootfs /:O)
}

# start_container NAME COMMAND...: starts it under $LIMIT, and waits for its line "ready". After
# use_nobody it runs as that user. Sets $CONTAINER, its name; $ID; $PID, of its first process;
# $CGROUP, the path; and $FOLDER, the cgroup's folder. $SUBJECT is the podman that waits for it.
start_container() {
    CONTAINER=$1
    podman_run "$1" --memory "$LIMIT" --memory-swap "$LIMIT" --shm-size 1g \
        ${AS_NOBODY:+--user "$NOBODY"}
    start_subject "${PODMAN_RUN[@]}" "${@:2}"
    # shellcheck disable=SC2034 # the tests use them
    read -r ID PID CGROUP < <(podman inspect -f '{{.Id}} {{.State.Pid}} {{.State.CgroupPath}}' "$1")
    FOLDER=$CGROUPS$CGROUP
    [[ ! -d $CGROUPS/memory ]] || FOLDER=$CGROUPS/memory$CGROUP
}

need_hoarder() {
    need java javac
    export CLASSPATH=$SCRATCH/classes
    local classes=${MEMRECORDER_TEST_CACHE:-$BATS_RUN_TMPDIR}/hoarder
    CLASSPATH=$classes compile_class Hoarder
    [[ -d $CLASSPATH ]] || cp -r "$classes" "$CLASSPATH"
}

# workload NAME: sets the array WORKLOAD to its command. The first three pause a little below
# $LIMIT, and are killed if they go on. The last pauses when it has written far more than that.
workload() {
    local java=(java -cp "$SCRATCH/classes" -XX:+UseSerialGC -Xmn8m)
    [[ $1 != jvm-* ]] || need_hoarder
    case $1 in
    jvm-heap) WORKLOAD=("${java[@]}" -Xms512m -Xmx512m Hoarder heap 8 148) ;;
    jvm-direct) WORKLOAD=("${java[@]}" -Xmx32m -XX:MaxDirectMemorySize=1g Hoarder direct 8 156) ;;
    tmpfs) WORKLOAD=(file_filler keep /dev/shm 10M 176M) ;;
    page-cache) WORKLOAD=(file_filler reread . 16M 288M) ;;
    esac
}

# start_workload NAME: in a container of that name. It does not grow yet.
start_workload() {
    workload "$1"
    start_container "$1" "${WORKLOAD[@]}"
}

grow_to_pause() {
    : >"$SCRATCH/$CONTAINER/grow"
    await paused
}

resume() {
    : >"$SCRATCH/$CONTAINER/resume"
    : >"$SCRATCH/$CONTAINER/grow"
}

# await_container STATUS: it ends so. A kill gives 137.
await_container() {
    local status=0
    wait_until has_ended "$SUBJECT"
    wait "$SUBJECT" || status=$?
    ((status == $1)) || fail "the container exited $status, not $1: $(cat "$FACTS")"
}

# charged KEY: a line of the container's memory.stat.
charged() {
    awk -v key="$1" '$1 == key { print $2; found = 1 } END { exit !found }' "$FOLDER/memory.stat"
}

# keep_output FILE NAME: copies it out of the guest, if $GUEST_OUTPUT says where to.
keep_output() {
    [[ -z ${GUEST_OUTPUT-} ]] || install -D -m 644 "$1" "$GUEST_OUTPUT/$2"
}

# keep_cgroup NAME: the same for the files that test/fixtures/cgroups has of a container.
keep_cgroup() {
    [[ -n ${GUEST_OUTPUT-} ]] || return 0
    local copy=$GUEST_OUTPUT/cgroups/$1
    mkdir -p "$copy"
    find "$FOLDER" -maxdepth 1 -name 'memory.*' -perm -u=r ! -name memory.pressure_level \
        -exec install -m 644 -t "$copy" {} +
    : >"$copy/cgroup.procs"
    keep_output /var/lib/containers/storage/overlay-containers/containers.json "$1-containers.json"
}
