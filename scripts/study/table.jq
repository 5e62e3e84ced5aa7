# From the figures of the cases to a Markdown table.

def fixed($digits):
    (. * pow(10; $digits) | round) as $scaled | ($scaled | fabs | tostring) as $text
    | (if ($text | length) > $digits then $text else "0" * ($digits + 1 - ($text | length)) + $text end)
    | (if $scaled < 0 then "-" else "" end)
        + if $digits == 0 then . else .[:-$digits] + "." + .[-$digits:] end;

def signed: fixed(1) | if startswith("-") then . else "+" + . end;

def cost: "\(.mean | signed)%"
    + if .margin then " (\(.mean - .margin | signed) to \(.mean + .margin | signed))" else "" end;

def freed: "\(.mib | fixed(0)) of \(.rss_mib | fixed(0)), \(.percent | fixed(0))%";

def both($digits): map(fixed($digits)) | join(" / ");

def cell(text): if . == null then "" else text end;

"| Case | Really freed, MiB | CPU a request | While settling | p99, ms | Full GC, ms | Idle: freed | First request, ms |",
"|---|--:|--:|--:|--:|--:|--:|--:|",
(.[] | [
    .case,
    (.freed | freed),
    (.cost_percent | cost),
    "\(.settling_cost_percent.mean | signed)%",
    (.p99_ms | both(1)),
    (.full_collection_ms | both(0)),
    (.freed_when_idle | cell("\(.percent | fixed(0))%")),
    (.first_request_ms | cell(both(0)))
] | "| " + join(" | ") + " |")
