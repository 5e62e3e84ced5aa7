#!/usr/bin/env bats
# Snapshots of cgroups: copies of real ones, and trees of files with our own processes in them.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../cgroups
load ../hotspot

# stat_of FOLDER KEY
stat_of() {
    awk -v key="$2" '$1 == key { print $2 }' "$1/memory.stat"
}

assert_adds_up() {
    assert_json "$1" '.cgroup | (.parts | add) == .current_bytes' \
        '.cgroup | (.breakdown | add) == .current_bytes'
}

@test "a copy of a real cgroup adds up, and has the working set that Kubernetes computes" {
    local name current inactive
    for name in jvm-heap jvm-direct tmpfs page-cache jvm-heap-v1; do
        memrecorder snapshot --cgroup "$COPIES/$name" --json "$name.json"
        if [[ $name == *-v1 ]]; then
            current=$(<"$COPIES/$name/memory.usage_in_bytes")
            inactive=$(stat_of "$COPIES/$name" total_inactive_file)
        else
            current=$(<"$COPIES/$name/memory.current")
            inactive=$(stat_of "$COPIES/$name" inactive_file)
        fi
        assert_adds_up "$name.json"
        assert_json "$name.json" ".cgroup.current_bytes == $current" \
            ".cgroup.working_set_bytes == $current - $inactive" '.cgroup.limit_bytes == 192 * MiB' \
            '.cgroup | .parts.other < .current_bytes * 0.02' '.cgroup.oom_kills == 0' \
            '.target.pid == null and .totals.rss_bytes == null and .processes == []'
        assert_warning "$name.json" processes_not_seen
    done
    assert_json jvm-heap.json '.cgroup.parts.processes > 148 * MiB'
    assert_json jvm-heap-v1.json '.cgroup.parts.processes > 148 * MiB'
    assert_near tmpfs.json .cgroup.parts.unmapped_shmem '176 * MiB' 1%
    assert_json tmpfs.json '[.findings[].cause] == ["near_limit", "unmapped_shmem"]'
    assert_json page-cache.json '[.findings[].cause] == ["page_cache"]' \
        '.cgroup | .reclaimable_bytes > .current_bytes * 0.9'
}

@test "the processes of a cgroup and of those below it have their categories, shared pages once" {
    start_subject actor large=40M fork=3 ready stay
    make_cgroup group 50 "$SUBJECT"
    mkdir group/workers
    pgrep -P "$SUBJECT" >group/workers/cgroup.procs
    charge group 50 20 10
    run memrecorder snapshot --cgroup group --json out.json
    assert_adds_up out.json
    assert_json out.json '.processes | length == 4' '.totals.rss_bytes > 160 * MiB' \
        '.cgroup.parts == {processes: (50 * MiB), page_cache: (20 * MiB), unmapped_shmem: (10 * MiB),
            kernel: MiB, sockets: 0, other: 0}' '.cgroup.working_set_bytes == 71 * MiB'
    assert_near out.json .cgroup.breakdown.malloc_large '40 * MiB' 1%
    assert_line --regexp '^charged +81\.0 MiB +100\.0%$'
}

@test "libraries that are charged elsewhere do not take the place of memory that was not seen" {
    start_subject actor large=40M ready stay
    make_cgroup group 50 "$SUBJECT"
    memrecorder snapshot --cgroup group --json out.json
    assert_near out.json .cgroup.breakdown.not_seen '50 * MiB - .totals.anon_swap_bytes' '8 * KiB'
    assert_json out.json '.cgroup.breakdown.libraries < .categories.libraries.pss_bytes'
}

@test "a JVM's relocated archive of classes is charged to that, in a snapshot and in a recording" {
    local copied
    need java javac
    export CLASSPATH=$SCRATCH
    compile_class Hoarder
    start_subject java -Xmx32m Hoarder heap 1 8
    make_cgroup group 200 "$SUBJECT"
    memrecorder snapshot --cgroup group --json out.json
    memrecorder --cgroup group --duration 100ms -o run.jsonl
    memrecorder report run.jsonl -o report.json
    copied=$(awk '/^[0-9a-f]+-/ { is_archive = /[.]jsa$/ } is_archive && $1 == "Anonymous:" { sum += $2 }
        END { print sum * 1024 }' "/proc/$SUBJECT/smaps")
    ((copied > 4 << 20)) || skip "needs a JVM that relocates its archive"
    assert_near out.json .cgroup.breakdown.shared_classes "$copied" 10%
    assert_near report.json .cgroup.breakdown.shared_classes "$copied" 10%
}

@test "shared memory that a process maps is the process's, and not unmapped" {
    start_subject actor shared=32M ready stay
    make_cgroup group 1 "$SUBJECT"
    charge group 1 0 40
    sed -i "s/^file_mapped .*/file_mapped $((32 << 20))/" group/memory.stat
    memrecorder snapshot --cgroup group --json out.json
    assert_json out.json '.cgroup.parts | .unmapped_shmem == 8 * MiB and .page_cache == 0'
    assert_near out.json .cgroup.breakdown.shared_memory '32 * MiB' 3%
}

@test "the limit is the lowest of those above, and null if there is none" {
    make_cgroup pod 10
    make_cgroup pod/app 10
    replace pod/app/memory.max max
    memrecorder snapshot --cgroup pod/app --json out.json
    assert_json out.json '.cgroup.limit_bytes == 256 * MiB'
    replace pod/memory.max max
    run memrecorder snapshot --cgroup pod/app --json out.json
    assert_json out.json '.cgroup.limit_bytes == null and .findings == []'
    assert_output --partial 'and no limit'
}

@test "a scope has the limit that crun sets on the only group below it" {
    make_cgroup scope 10
    make_cgroup scope/container 10
    replace scope/memory.max max
    memrecorder snapshot --cgroup scope --json out.json
    assert_json out.json '.cgroup.limit_bytes == 256 * MiB'

    make_cgroup scope/another 10
    (($(stat -c %h scope) == 4)) || skip "needs a file system that counts a folder's links"
    memrecorder snapshot --cgroup scope --json out.json
    assert_json out.json '.cgroup.limit_bytes == null'
}

@test "before Linux 5.18 the kernel's part is the sum of its kinds, and a large one is a finding" {
    make_cgroup group 10
    sed -i '/^kernel /d' group/memory.stat
    printf '%s\n' "slab_unreclaimable $((30 << 20))" "pagetables $((2 << 20))" >>group/memory.stat
    replace group/memory.current $((42 << 20))
    memrecorder snapshot --cgroup group --json out.json
    assert_json out.json '.cgroup.parts | .kernel == 32 * MiB and .other == 0' \
        '[.findings[].cause] == ["kernel_memory"]'
}

@test "a process under a limit gets one line about it" {
    local path
    use_fake_host
    start_subject actor anon=8M ready stay
    path=$(awk -F : '$2 == "memory" { v1 = $3 } $2 == "" { v2 = $3 } END { print v1 ? v1 : v2 }' \
        "/proc/$SUBJECT/cgroup")
    make_cgroup "cgroup$path" 127 "$SUBJECT"
    run "${ON_HOST[@]}" memrecorder snapshot --pid "$SUBJECT" --json out.json
    assert_line 'Cgroup: working set 128.0 MiB, 50.0% of its limit of 256.0 MiB.'
    refute_line --partial charged
    assert_json out.json '.cgroup.is_target == false'
    run -3 "${ON_HOST[@]}" memrecorder --pid "$SUBJECT" --duration 100ms --json out.json \
        --max working_set.peak=1G
    assert_line 'Cgroup: peak working set 128.0 MiB, 50.0% of its limit of 256.0 MiB.'
    assert_warning out.json no_cgroup

    replace "cgroup$path/memory.max" max
    run "${ON_HOST[@]}" memrecorder snapshot --pid "$SUBJECT" --json out.json
    refute_output --partial Cgroup
    assert_json out.json '.cgroup == null'
}

# assert_finds NAME FILTER...: that is true of the cgroup of the container.
assert_finds() {
    "${ON_HOST[@]}" memrecorder snapshot --container "$1" --json - | gojq .cgroup >found.json
    assert_json found.json "${@:2}"
}

# put_json PATH CONTENT
put_json() {
    mkdir -p "${1%/*}"
    gojq -n "$2" >"$1"
}

@test "containers are named from the files of Docker, containerd, CRI-O and Podman" {
    local id
    use_fake_host
    id=$(container_id d0)
    make_cgroup "cgroup/system.slice/docker-$id.scope" 10
    put_json "lib/docker/containers/$id/config.v2.json" '{Name: "/web"}'
    id=$(container_id c0)
    make_cgroup "cgroup/kubepods/burstable/pod1/$id" 20
    put_json "run/containerd/io.containerd.runtime.v2.task/k8s.io/$id/config.json" '{annotations:
        {"sandbox-namespace": "shop", "sandbox-name": "api-1", "container-name": "app"}
        | with_entries(.key |= "io.kubernetes.cri." + .)}'
    id=$(container_id c1)
    make_cgroup "cgroup/kubepods.slice/pod2.slice/crio-$id.scope" 30
    make_cgroup "cgroup/kubepods.slice/pod2.slice/crio-conmon-$id.scope" 1
    put_json "run/containers/storage/overlay-containers/$id/userdata/config.json" '{annotations:
        {"pod.namespace": "shop", "pod.name": "db-0", "container.name": "postgres"}
        | with_entries(.key |= "io.kubernetes." + .)}'
    install -D "$COPIES/containers.json" lib/containers/storage/overlay-containers/containers.json
    mkdir cgroup/libpod_parent
    cp -r "$COPIES/jvm-heap" "cgroup/libpod_parent/libpod-$(json "$COPIES/containers.json" '.[0].id')"

    assert_finds web '.current_bytes == 11 * MiB and .container == "web" and .pod == null'
    assert_finds d00 '.container == "web"' ".container_id == \"$(container_id d0)\""
    assert_finds shop/api-1/app '.current_bytes == 21 * MiB and .namespace == "shop"'
    assert_finds shop/db-0 '.current_bytes == 31 * MiB and .container == "postgres"'
    assert_finds jvm-heap '.limit_bytes == 192 * MiB'

    run "${ON_HOST[@]}" memrecorder snapshot --container nginx
    assert_error 3 "there is no container 'nginx'"
    assert_line --regexp '^  c00000000000  shop/api-1/app$'
}

@test "a pod with several containers is the pod's cgroup, and a name that fits several is refused" {
    use_fake_host
    make_pod_container shop api-1 app a1 10
    make_pod_container shop api-2 app a2 20
    make_pod_container shop api-2 proxy a3 30
    make_cgroup "${CGROUP%/*}" 50
    assert_finds shop/api-2 '.current_bytes == 51 * MiB and .container == null and .pod == "api-2"'
    assert_finds proxy '.current_bytes == 31 * MiB'
    run "${ON_HOST[@]}" memrecorder snapshot --container app
    assert_error 2 "2 containers match 'app'"

    "${ON_HOST[@]}" memrecorder snapshot --cgroup "${CGROUP#"$SCRATCH/cgroup"}" --json out.json
    assert_json out.json '.cgroup.container == "proxy"'
}

@test "a cgroup that cannot be read gets an error that names the cause" {
    run memrecorder snapshot --cgroup no/such/group
    assert_error 3 'there is no cgroup no/such/group'
    mkdir empty
    run memrecorder snapshot --cgroup empty
    assert_error 2 'has no memory.current'
    make_cgroup group 10 'twelve'
    run memrecorder --cgroup group
    assert_error 2 'cgroup.procs must have a process id on each line'
    replace group/memory.stat 'anon 12'
    run memrecorder snapshot --cgroup group
    assert_error 2 'memory.stat must have the lines anon, file and inactive_file'
    replace group/memory.max 'a lot'
    run memrecorder snapshot --cgroup group
    assert_error 2 'memory.max must hold a number of bytes'
    run memrecorder snapshot --cgroup group --pid 1
    assert_error 2 'one target at a time'
}

@test "a copy that was saved with a BOM and CRLF reads as the original does" {
    local file
    cp -r "$COPIES/tmpfs" copy
    memrecorder snapshot --cgroup copy --json clean.json
    for file in copy/*; do
        { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$file"; } >saved
        mv saved "$file"
    done
    memrecorder snapshot --cgroup copy --json saved.json
    cmp clean.json saved.json
}
