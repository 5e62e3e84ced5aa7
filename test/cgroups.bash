# Makes trees of cgroups out of files, and a host that has them. Load helpers first.

# shellcheck disable=SC2034 # tests use it
COPIES=$ROOT/test/fixtures/cgroups

# replace FILE LINE...: a reader sees the old content or the new.
replace() {
    printf '%s\n' "${@:2}" >"$1.new"
    mv "$1.new" "$1"
}

# charge FOLDER ANON_MIB [CACHE_MIB [SHMEM_MIB]]: sets what a cgroup of version 2 is charged for,
# with 1 MiB of kernel memory. Half of the cache is inactive.
charge() {
    local anon=$(($2 << 20)) cache=$((${3:-0} << 20)) shmem=$((${4:-0} << 20))
    replace "$1/memory.stat" "anon $anon" "file $((cache + shmem))" "kernel 1048576" "sock 0" \
        "shmem $shmem" "file_mapped 0" "inactive_file $((cache / 2))" "active_file $((cache / 2))"
    replace "$1/memory.current" $((anon + cache + shmem + 1048576))
}

# make_cgroup FOLDER ANON_MIB [PID...]: it has a limit of 256 MiB.
make_cgroup() {
    mkdir -p "$1"
    charge "$1" "$2"
    replace "$1/memory.max" $((256 << 20))
    replace "$1/memory.events" 'oom 0' 'oom_kill 0'
    replace "$1/cgroup.procs" "${@:3}"
}

# oom_kill FOLDER PID: does what the kernel does, in its order.
oom_kill() {
    replace "$1/memory.events" 'oom 1' 'oom_kill 1'
    kill -KILL "$2"
}

# container_id WORD: prints an id that begins with these hexadecimal digits.
container_id() {
    local zeros=0000000000000000000000000000000000000000000000000000000000000000
    echo "$1${zeros:${#1}}"
}

# Sets the array ON_HOST to a prefix. The command after it finds the folders cgroup, log, lib and run
# of $SCRATCH in place of /sys/fs/cgroup, /var/log, /var/lib and /run.
use_fake_host() {
    need_namespaces
    mkdir -p cgroup log/containers lib run
    # shellcheck disable=SC2016,SC2034 # the inner shell expands them, and tests use it
    ON_HOST=("${UNSHARE[@]}" --mount sh -ec 'for to in /sys/fs/cgroup /var/log /var/lib /run; do
        mount -n --bind "$0/${to##*/}" "$to"; done; exec "$@"' "$SCRATCH")
}

# make_pod_container NAMESPACE POD CONTAINER ID ANON_MIB [PID...]: as the kubelet and containerd
# leave it. Its folder is then in $CGROUP.
make_pod_container() {
    local id
    id=$(container_id "$4")
    CGROUP=$SCRATCH/cgroup/kubepods.slice/kubepods-pod$2.slice/cri-containerd-$id.scope
    ln -s /nowhere "$SCRATCH/log/containers/$2_$1_$3-$id.log"
    make_cgroup "$CGROUP" "${@:5}"
}
