#!/usr/bin/env bats
# Snapshots of a process that has children.

load ../helpers

# kernel_sum KEY: that figure of smaps_rollup, over the subject's session.
kernel_sum() {
    local pid sum=0
    for pid in $(ps -o pid= --sid "$SUBJECT"); do
        sum=$((sum + $(proc_bytes "$pid" smaps_rollup "$1")))
    done
    echo "$sum"
}

@test "a snapshot says that there are children, and only then" {
    start_subject actor anon=20M fork=3 ready stay
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_output --regexp '3[[:space:]]+processes.*--children'
    assert_warning snapshot.json has_children
    assert_json snapshot.json 'has("processes") | not'
    assert_near snapshot.json .totals.rss_bytes '21 * MiB' '2 * MiB'

    start_subject actor ready stay
    memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    refute_warning snapshot.json has_children
}

@test "--children sums children and grandchildren as the kernel does, and leads with PSS" {
    start_subject actor anon=40M fork=2 child shared=12M fork=1 ready stay
    run -0 memrecorder snapshot --pid "$SUBJECT" --children --json snapshot.json
    assert_json snapshot.json '.processes | length == 5' ".processes[0].pid == $SUBJECT" \
        '([.categories[].rss_bytes] | add) == .totals.rss_bytes' \
        '([.ranges[].rss_bytes] | add) == .totals.rss_bytes' \
        '([.processes[].totals.pss_bytes] | add) == .totals.pss_bytes' \
        '([.ranges[].pid] | unique) == ([.processes[].pid] | sort)' \
        '[.processes[1:][].parent_pid] - [.processes[].pid] == []'
    assert_near snapshot.json .totals.rss_bytes "$(kernel_sum Rss)" 1%
    assert_near snapshot.json .totals.pss_bytes "$(kernel_sum Pss)" MiB
    assert_near snapshot.json .totals.anon_swap_bytes '40 * MiB' MiB
    refute_warning snapshot.json has_children
    assert_line --regexp '^pss 5[2-4]\.[0-9] MiB.*summed rss 2[0-9]{2}\.'
    assert_line --regexp '^unknown +40\.[0-9] MiB +20[0-9]\.[0-9] MiB'
    assert_equal "$(grep -cE '^[0-9]+ actor ' <<<"$output")" 5
}

@test "a file that the whole tree holds open counts once" {
    [[ $(stat -f -c %T /dev/shm) == tmpfs ]] || skip "needs a tmpfs on /dev/shm"
    start_subject bash -c 'file=$(mktemp -p /dev/shm) && exec 7>"$file" && rm "$file" &&
        head -c 8M /dev/zero >&7 && exec actor fork=2 ready stay'
    run -0 memrecorder snapshot --pid "$SUBJECT" --children --json snapshot.json
    assert_json snapshot.json '.totals.unmapped_shmem_bytes == 8 * MiB' \
        '[.processes[].totals.unmapped_shmem_bytes] == [8 * MiB, 8 * MiB, 8 * MiB]'
    assert_output --partial 'unmapped_shmem 8.0 MiB'
    refute_output --partial hugetlb
}

@test "a child that may not be read counts as unknown, and a large one makes PSS null" {
    use_nobody
    start_subject "${AS_NOBODY[@]}" actor child undumpable anon=60M ready stay
    run -0 "${AS_NOBODY[@]}" memrecorder snapshot --pid "$SUBJECT" --children --json snapshot.json
    assert_json snapshot.json '.totals.pss_bytes == null' '.categories.unknown.rss_bytes > 60 * MiB' \
        '([.categories[].rss_bytes] | add) == .totals.rss_bytes' \
        '[.processes[].categories | type] == ["object", "null"]'
    assert_warning snapshot.json not_permitted
    refute_output --partial 'as its user'

    start_subject "${AS_NOBODY[@]}" bash -c 'actor undumpable ready=closed stay &
        exec actor anon=60M ready stay'
    await closed
    "${AS_NOBODY[@]}" memrecorder snapshot --pid "$SUBJECT" --children --json snapshot.json
    assert_near snapshot.json .totals.pss_bytes '60 * MiB' '2 * MiB'
}

@test "--children needs few descriptors, and leaves memrecorder itself out" {
    start_subject actor fork=40 ready stay
    run -0 bash -c "ulimit -n 32; memrecorder snapshot --pid $SUBJECT --children --json snapshot.json"
    assert_json snapshot.json '.processes | length == 41' '.totals.pss_bytes > 0'
    assert_line --regexp '^30 more in --json'

    bash -c 'memrecorder snapshot --pid $$ --children --json -; true' >snapshot.json
    assert_json snapshot.json '[.processes[].name] == ["bash"]'
}

@test "a rule that matches in one process of the tree is not called unused" {
    make_file data 2
    printf '[rule cache]\npath = */data\ncategory = heap\n' >rules.conf
    start_subject actor child pinned=data ready stay
    memrecorder snapshot --pid "$SUBJECT" --children --rules rules.conf --json snapshot.json
    assert_json snapshot.json '.categories.heap.rss_bytes == 2 * MiB'
    refute_warning snapshot.json rule_unused

    printf '%s\n' '[rule nowhere]' 'category = heap' 'path = /none' >>rules.conf
    memrecorder snapshot --pid "$SUBJECT" --children --rules rules.conf --json snapshot.json
    assert_json snapshot.json \
        '.warnings[] | select(.code == "rule_unused").message | contains("the rule \u0027nowhere\u0027:")'
}

@test "--children is refused for a saved file" {
    run memrecorder snapshot --smaps "$ROOT/test/fixtures/actor.smaps" --children
    assert_error 2 '--children needs --pid'
}

@test "a snapshot that is mostly unknown says so first, live or saved" {
    start_subject actor anon=40M ready stay
    run -0 memrecorder snapshot --pid "$SUBJECT" --json snapshot.json
    assert_warning snapshot.json large_unknown
    assert_line --index 1 --regexp '9[0-9]% of the RSS is unknown \(40.[0-9] MiB\)'
    run -0 memrecorder snapshot --smaps "/proc/$SUBJECT/smaps"
    assert_output --regexp 'is unknown.*--pid.*rss 4'
}
