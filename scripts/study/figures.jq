# From the runs, in one array, to the figures of each case. In a run, each measurement is a pair:
# the server that was left alone, and the other.

def MiB: 1048576;

# Student's t at 97.5%, for that many degrees of freedom. Beyond the table, its series in 1/n.
def t:
    [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228][. - 1]
    // 1.96 + 2.372 / . + 2.823 / (. * .) + 2.556 / (. * . * .);

def mean: if length == 0 then null else add / length end;

# The mean, with the margin of its 95% interval; one run gives no margin.
def estimate:
    mean as $mean
    | {$mean, margin: (if length < 2 then null else
        (length - 1 | t) * ((map(pow(. - $mean; 2)) | add) / (length - 1) / length | sqrt) end)};

# The CPU time of a request includes the recorder's.
def cpu_ratio: map((.cpu_seconds | add) / .requests) | .[1] / .[0];

# Two equal servers differ a little, and steadily, so their ratio before is divided out.
def cost_percent(load): ((load | cpu_ratio) / (.before | cpu_ratio) - 1) * 100;

# What the second server's RAM fell by, beyond the first's, and that as a share of the RSS that it
# would have had.
def freed(ram):
    .ram_before as $before | ram
    | [0, 1] as $sides | . as $after
    | ($sides | map($before[.].anonymous + $before[.].page_cache
        - $after[.].anonymous - $after[.].page_cache) | (.[1] - .[0]) / MiB) as $mib
    | (($before[1].rss + $after[0].rss - $before[0].rss) / MiB) as $rss_mib
    | {$mib, $rss_mib, percent: ($mib / $rss_mib * 100)};

def summarise(figures):
    map(figures) | if length == 0 then null else
        {mib: (map(.mib) | mean), rss_mib: (map(.rss_mib) | mean),
         percent: (map(.percent) | mean), least_percent: (map(.percent) | min)}
    end;

def both(seconds; summary): [0, 1] as $sides | [.[] | seconds | values] as $pairs
    | if $pairs == [] then null else $sides | map(. as $side | $pairs | map(.[$side] * 1000) | summary) end;

group_by(.case) | map({
    case: .[0].case,
    conditions: .[0].conditions,
    pairs: length,
    freed: summarise(freed(.ram_after)),
    reported_mib: (map(.disclaim.last.really_free_bytes | values / MiB) | mean),
    stall_seconds: (map(.disclaim.stall_seconds | values) | mean),
    freed_when_idle: summarise(select(.ram_idle) | freed(.ram_idle)),
    cpu_us_a_request: (map(.after[0] | .cpu_seconds[0] / .requests * 1e6) | mean),
    cost_percent: (map(cost_percent(.after)) | estimate),
    settling_cost_percent: (map(cost_percent(.settling)) | estimate),
    recorder_percent: (map(.after[1].cpu_seconds | (.[1] // 0) / .[0] * 100) | mean),
    p99_ms: both(.half_load | map(.p99_seconds); mean),
    full_collection_ms: both(.full_collection; max),
    first_request_ms: both(.first_request; mean)
})
