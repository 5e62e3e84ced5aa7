# From the runs, in files runs/BLOCK/SETTING.json, to each setting's means and 95% intervals.

def MiB: 1048576;

# Student's t at 97.5%, for that many degrees of freedom. Beyond the table, its series in 1/n.
def t:
    [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228][. - 1]
    // 1.96 + 2.372 / . + 2.823 / (. * .) + 2.556 / (. * . * .);

# Null unless every run has the figure.
def estimate:
    if any(. == null) then null else
        (add / length) as $mean
        | (map(pow(. - $mean; 2)) | add / (length - 1)) as $variance
        | {$mean, margin: ((length - 1 | t) * ($variance / length | sqrt))}
    end;

# The differences within each block, in percent of the mean with disclaim off.
def change($off):
    ($off | estimate.mean) as $base
    | if any(. == null) or $base == null or $base == 0 then null else
        [., $off] | transpose | map((.[0] - .[1]) / $base * 100) | estimate
    end;

def mebibytes: if . == null then null else . / MiB end;

def figures:
    (.report.phases[] | select(.name == "steady")) as $steady
    | .report.disclaim as $disclaim
    | {
        rss_mib: ($steady.footprint.rss.mean_bytes | mebibytes),
        anon_swap_mib: ($steady.footprint.anon_swap.mean_bytes | mebibytes),
        requests_per_second: (.load.requests / .load.seconds),
        p99_ms: (.load.p99_seconds * 1000),
        rounds: $disclaim.rounds,
        paged_out_mib: ($disclaim.paged_out_bytes | mebibytes),
        refaulted_mib: ($disclaim.refaulted_bytes | mebibytes),
        major_faults: $disclaim.major_faults,
        out_mib: ($steady.disclaim.mean.out_bytes | mebibytes),
        free_mib: ($steady.disclaim.mean.really_free_bytes | mebibytes)
    };

[inputs | {setting, block: (input_filename / "/")[-2], figures: figures}]
| sort_by(.block) as $runs
| def series($setting; $name): [$runs[] | select(.setting == $setting).figures[$name]];
$conditions[0]
| .runs = (series("off"; "rss_mib") | length)
| .settings |= map(. as $setting | {name: $setting} + ($runs[0].figures | with_entries(
    .key as $name
    | series($setting; $name) as $series
    | .value = ($series | estimate | if . and $setting != "off" then
        .change_percent = ($series | change(series("off"; $name)))
    else . end))))
