#!/usr/bin/env bats
# The html and svg formats, in Chromium. SCREENSHOTS=FOLDER keeps pictures of what it saw.

load helpers

setup() {
    common_setup
    need node chromium
}

story() {
    node "$ROOT/test/subjects/story.js" "$@"
}

draw() {
    memrecorder report run.jsonl -o run.html
    memrecorder report run.jsonl -o run.svg
}

in_browser() {
    timeout 300 node "$ROOT/test/charts.js" "$@" 3>&-
}

@test "the page has values under the pointer, zoom, two themes and distinct colours" {
    story 100 >run.jsonl
    draw
    in_browser report
}

@test "a day stays under 2 MB and keeps the peaks of the total and of a category" {
    story 86400 >run.jsonl
    draw
    (($(stat -c %s run.html) < 2000000))
    (($(stat -c %s run.svg) < 2000000))
    in_browser day
}

@test "a comparison shows both sides and their difference, with samples or without" {
    mkdir -p {recordings,reports}/{base,new}
    local run kind format
    for run in base/100 base/101 base/102 new/140 new/141 new/142; do
        story 100 "${run#*/}" >"recordings/$run.jsonl"
        memrecorder report "recordings/$run.jsonl" -o "reports/$run.json"
    done
    for kind in recordings reports; do
        for format in html svg; do
            run -1 memrecorder compare "$kind/base" "$kind/new" -o "$kind.$format"
        done
    done
    in_browser comparison
}

@test "names stay plain text" {
    story 100 100 $'</script><!--<b>"\'&amp;\e' >run.jsonl
    draw
    in_browser names $'</script><!--<b>"\'&amp;\\x1b'
}

@test "a real run with no categories is a line that has the report's peak" {
    memrecorder --detail light -o run.jsonl --json report.json -- node -e 'setTimeout(() => {}, 300)'
    draw
    in_browser real "$(LC_ALL=C printf '%.1f MiB' "$(json report.json '.footprint.rss.peak_bytes / MiB')")"
}

@test "the script rounds a tie as the tables do" {
    run -0 node -p "$(<"$ROOT/lib/output/assets/chart.js"); [39.25, 39.75].map((mib) => sizeText(mib * 1024)).join()"
    assert_output "$(LC_ALL=C printf '%.1f MiB,%.1f MiB' 39.25 39.75)"
}
