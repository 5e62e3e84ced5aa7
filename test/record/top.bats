#!/usr/bin/env bats
# top, in a pid namespace that has only our processes. test/guest has real units and containers.
# shellcheck disable=SC2016 # the $ are jq's

load ../helpers
load ../cgroups

setup() {
    common_setup
    use_fake_host
    declare -p ON_HOST >on-host.bash
}

# start_in PATH STEP...: starts an actor whose /proc/PID/cgroup has that path.
start_in() {
    actor "${@:2}" >facts &
    wait_until grep -q ^ready facts
    echo "0::$1" >"path.$!"
    mount -n --bind "path.$!" "/proc/$!/cgroup"
    rm facts
}

fill_host() {
    local path
    # shellcheck disable=SC1091
    source on-host.bash
    SCRATCH=$PWD
    make_pod_container shop api-1 app a1 99
    path=${CGROUP#"$SCRATCH/cgroup"}
    start_in "$path" large=40M ready stay
    start_in "$path/worker" small=20M ready stay
    start_in /system.slice/db.service anon=30M ready stay
    start_in /user.slice/user@1000.service/app.scope $'name=a\033[2Jb' anon=10M ready stay
    # shellcheck disable=SC2046 # these are the steps
    start_in / name=grower ready $(printf 'small=64K sleep=50 %.0s' {1..1200}) stay
    "${ON_HOST[@]}" memrecorder top --json top.json >top.txt
}

@test "top has a row for each container, service and other program, the largest first" {
    in_namespaces fill_host
    assert_json top.json '[.rows[].pss_bytes] | . == (sort | reverse)' \
        '.rows[0] | [.name, .kind, .processes, .runtime] == ["shop/api-1/app", "container", 2, "native"]' \
        '.rows[0] | .to_limit_bytes == 156 * MiB and .cgroup.pod == "api-1"' \
        '.rows[] | select(.name == "db.service") | .kind == "service" and .to_limit_bytes == null' \
        '.rows[] | select(.name == "db.service").growth_bytes_per_second == 0' \
        '.rows[] | select(.name == "grower") | .kind == "program" and .growth_bytes_per_second > 0'
    assert_near top.json '.rows[0].pss_bytes' '60 * MiB' 5%
    assert_near top.json '.rows[0].categories.malloc_large.pss_bytes' '40 * MiB' 1%
    grep -E ' 156\.0 MiB  native +malloc_large 6.% +shop/api-1/app$' top.txt
    grep -F 'a\x1b[2Jb' top.txt
}

top_as_nobody() {
    start_in /system.slice/db.service anon=30M ready stay
    "${AS_NOBODY[@]}" memrecorder top --duration 100ms --json top.json >top.txt
}

@test "an ordinary user sees only the RSS of others, and is told so" {
    use_nobody
    in_namespaces top_as_nobody
    assert_json top.json '.rows[0] | .name == "db.service" and .rss_bytes > 30 * MiB' \
        '.rows[0] | .pss_bytes == null and .categories == null'
    assert_warning top.json not_permitted
}

top_on_terminal() {
    start_in /system.slice/db.service anon=30M ready stay
    TERM=xterm script -qefc 'memrecorder top --interval 250ms --duration 1m' screen </dev/null \
        >/dev/null &
    wait_until has_frames 3
}

has_frames() {
    [[ -e screen ]] && (($(grep -c 'db\.service' screen) >= $1))
}

@test "on a terminal the table is drawn again in place" {
    need script
    in_namespaces top_on_terminal
    grep -qE $'\033\\[[0-9]+A' screen
}
