# From study.json to markdown.

def fixed($places):
    (. * pow(10; $places) | round) as $scaled
    | ($scaled | fabs | tostring) as $digits
    | (("0" * ($places + 1 - ($digits | length)) // "") + $digits) as $digits
    | (if $scaled < 0 then "-" else "" end)
        + if $places == 0 then $digits else $digits[:-$places] + "." + $digits[-$places:] end;

def percent: (if . >= 0.05 then "+" else "" end) + fixed(1) + "%";

def level($places): if . then "\(.mean | fixed($places)) ± \(.margin | fixed($places))" else "–" end;

def change:
    .change_percent
    | if . then "\(.mean | percent) (\(.mean - .margin | percent) to \(.mean + .margin | percent))"
      else "–" end;

def row: "| " + join(" | ") + " |";

def table($headings; settings; cells):
    "", (["Disclaim"] + $headings | row), "|---|" + "--:|" * ($headings | length),
    (settings | [if .name == "off" then .name else "every \(.name)" end, cells] | row);

["RSS", "anon_swap", "Throughput", "p99"] as $changes
| "\(.runtime), Linux \(.kernel), \(.cpus) CPUs. Means and 95% intervals of \(.runs) runs of each",
"setting: \(.seconds) s under \(.connections) connections, after \(.warmup) s of warm-up.",
"Disclaim is `\("--disclaim auto --disclaim-after \(.after) \(.flags)" | rtrimstr(" "))`.",
(.server_flags | select(. != "") | "The server has `\(.)`."),

table(["RSS, MiB", "anon_swap, MiB", "Requests a second", "p99, ms"]; .settings[];
    (.rss_mib, .anon_swap_mib | level(1)), (.requests_per_second | level(0)), (.p99_ms | level(2))),

"", "The change against off, from pairs of runs:",
table($changes; .settings[1:][]; .rss_mib, .anon_swap_mib, .requests_per_second, .p99_ms | change),

"", "What disclaim did over a whole run, and the mean that was out of the process under load:",
table(["Rounds", "Paged out, MiB", "Refaulted, MiB", "Major faults", "Out, MiB",
        "Of that really free, MiB"]; .settings[1:][];
    (.rounds, .paged_out_mib, .refaulted_mib | level(1)), (.major_faults | level(0)),
    (.out_mib, .free_mib | level(1)))
