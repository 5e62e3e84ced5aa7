# Prometheus rules for memrecorderd. Name this file under rule_files, and set the sizes to suit.
groups:
  - name: memrecorder
    interval: 1m
    rules:
      # With swap, since what has leaked is the first to be swapped out.
      - record: memrecorder:category_bytes:with_swap
        expr: >
          memrecorder_resident_bytes + memrecorder_swapped_bytes
          or memrecorder_resident_bytes

      # Garbage comes and goes above the floor, and a leak lifts it.
      - record: memrecorder:category_floor_bytes:min1h
        expr: min_over_time(memrecorder:category_bytes:with_swap[1h])

      - record: memrecorder:category_floor_bytes:rise1h
        expr: >
          memrecorder:category_floor_bytes:min1h
          - memrecorder:category_floor_bytes:min1h offset 1h

      - alert: MemrecorderCategoryGrowing
        expr: |
          # More than noise: 4 MiB an hour, and 1% in five hours.
          avg_over_time(memrecorder:category_floor_bytes:rise1h[5h]) > 4 * 1024 * 1024
          and
          avg_over_time(memrecorder:category_floor_bytes:rise1h[5h]) * 5
            > 0.01 * memrecorder:category_floor_bytes:min1h
          and
          # In every hour: no step, plateau or tooth.
          min_over_time(memrecorder:category_floor_bytes:rise1h[5h])
            > 0.25 * avg_over_time(memrecorder:category_floor_bytes:rise1h[5h])
          and
          # Not levelling off, as a warm-up does.
          avg_over_time(memrecorder:category_floor_bytes:rise1h[2h])
            > 0.8 * avg_over_time(memrecorder:category_floor_bytes:rise1h[2h] offset 3h)
          and ignoring (category)
          # All seven hours that these figures rest on belong to one run.
          time() - memrecorder_run_start_time_seconds > 7 * 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.category }} of {{ $labels.target }} on {{ $labels.instance }}
            grows by {{ $value | humanize1024 }}B an hour
          description: >-
            Its floor has risen for five hours. Run `memrecorder report` on the target's recording
            to see in which ranges.

      # A hot page comes back a few times while disclaim learns it: in bursts, far shorter than this.
      - alert: MemrecorderDisclaimThrashing
        expr: |
          rate(memrecorder_disclaim_refaulted_bytes_total[5m]) > 64 * 1024
          and
          rate(memrecorder_disclaim_refaulted_bytes_total[5m])
            > 0.5 * rate(memrecorder_disclaim_paged_out_bytes_total[5m])
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.category }} of {{ $labels.target }} on {{ $labels.instance }}
            faults back {{ $value | humanize1024 }}B a second
          description: >-
            Most of what is paged out comes back. Take the category out of `disclaim`, or raise
            `disclaim_every`.

      # Cached files fill the working set too, but the kernel drops those before it kills.
      - alert: MemrecorderNearLimit
        expr: |
          (memrecorder_cgroup_current_bytes - memrecorder_cgroup_reclaimable_bytes)
            / memrecorder_cgroup_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} holds
            {{ $value | humanizePercentage }} of its limit

      - alert: MemrecorderOomKill
        expr: increase(memrecorder_cgroup_oom_kills_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The OOM killer ended a process of {{ $labels.target }} on {{ $labels.instance }}
          description: Run `memrecorder report` on the target's recording to see what grew.
