# For the tests of `memrecorder disclaim`. Load helpers first.

# as_nobody_with CAPABILITY...: from now on, the prefix $AS_USER runs a command as that user.
as_nobody_with() {
    use_nobody "$@"
    AS_USER=("${AS_NOBODY[@]}")
}

# disclaim OPTION...: runs it on the subject, into out.json, and checks that the figures add up.
disclaim() {
    rm -f out.json
    run "${AS_USER[@]}" memrecorder disclaim --pid "$SUBJECT" --json out.json "$@"
    assert_json out.json '.schema == "memrecorder.disclaim/1" and
        .still_in_ram_bytes <= .paged_out_bytes and (.selected_bytes == null or
        .selected_bytes == ([.categories[].selected_bytes] | add // 0) and
        .selected_bytes == ([.skipped[].bytes] | add // 0) +
            if .dry_run then .planned_bytes else .paged_out_bytes end)'
}

# skipped REASON: prints a filter for the bytes that were skipped for that reason.
skipped() {
    echo "([.skipped[]? | select(.reason == \"$1\").bytes] | add // 0)"
}

# resident_in START-END: prints the subject's resident bytes in that range, from its pagemap.
resident_in() {
    resident "$SUBJECT" <<<"range $1" | cut -d ' ' -f 3
}

# Prints the bytes that the host has in swap and not in the swap cache.
swap_not_in_ram() {
    awk '{ kib[$1] = $2 }
        END { print (kib["SwapTotal:"] - kib["SwapFree:"] - kib["SwapCached:"]) * 1024 }' /proc/meminfo
}
