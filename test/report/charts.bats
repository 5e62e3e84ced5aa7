#!/usr/bin/env bats
# The html and svg formats, in Chromium. SCREENSHOTS=FOLDER keeps pictures of what it saw.
# bats file_tags=slow

load ../helpers

# The cases are in charts.js, where they share one browser.
@test "the pages and the pictures show their figures, and follow the pointer and the keys" {
    need node chromium
    timeout 300 node "$ROOT/test/charts.js" 3>&-
}
