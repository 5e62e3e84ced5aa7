# What the tests of each of Yama's scopes share. Load it after helpers and guest.
# The subject's two blocks merge into one mapping, which only malloc's header tells apart.

# shellcheck disable=SC2034 # the tests use it
TWO_BLOCKS=(actor plain=32M large=32M ready stay)

# record_attached, record_launched: into report.json, with the recorder as AS_NOBODY has it.
record_attached() {
    "${AS_NOBODY[@]}" memrecorder --pid "$SUBJECT" --duration 1s --json report.json
}

record_launched() {
    "${AS_NOBODY[@]}" memrecorder --detail full --interval 200ms --json report.json -- \
        actor plain=32M large=32M sleep=2000
}

assert_exact() {
    assert_near report.json .categories.malloc_large.rss.peak_bytes '32 * MiB' "MiB + $(huge_page_slack)"
    refute_warning report.json memory_unreadable
}

# assert_degraded ADVICE FALSE_ADVICE: regexes that the warning must and must not match.
assert_degraded() {
    assert_json report.json '.categories.unknown.rss.peak_bytes >= 64 * MiB and
        .footprint.pss.peak_bytes >= 64 * MiB'
    run json report.json '.warnings[] | select(.code == "memory_unreadable").message'
    assert_output --regexp "$1"
    refute_output --regexp "$2"
}

# doctor_says OPTION...: runs it, and leaves the status and remedy of its check of memory in $output.
doctor_says() {
    "${AS_NOBODY[@]}" memrecorder doctor --json doctor.json "$@" >/dev/null
    run json doctor.json '.checks[] | select(.name == "memory") | "\(.status): \(.remedy)"'
}
