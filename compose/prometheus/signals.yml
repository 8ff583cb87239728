# What the alerts and the dashboard are made of. The label `metric` names the metric that a series came from.
groups:
  - name: dueline-signals
    rules:
      # The findings that make `doctor` say "Unhealthy". While no node can be asked, the last answer stands, so
      # that an outage resolves no alert.
      - record: dueline:findings
        expr: |
          max by (code, namespace) (dueline_findings{job="dueline-findings", ongoing="true", severity!="info"})
          or (dueline:findings unless on () up{job="dueline-findings"} == 1)

      - record: dueline:counted
        expr: |
          label_replace(
            {job="dueline", __name__=~"(schedule|dueline)_.+_total|schedule_.+_bucket"},
            "metric", "$1", "__name__", "(.+)"
          )

      # A series appears with its first count, which increase() cannot see: it would miss the first violation of a
      # deadline after every restart. So this takes the first that applies of
      #   1. all of the count, if the node has only just started;
      #   2. the difference from ten minutes ago;
      #   3. all of the count, if the node was scraped ten minutes ago and had no such series;
      #   4. increase(), if it was not scraped then.
      - record: dueline:counted:10m
        expr: |
          sum without (instance) (
            (dueline:counted and on (job, instance) time() - process_start_time_seconds < 660)
            or (dueline:counted - dueline:counted offset 10m >= 0)
            or (dueline:counted and on (job, instance) dueline:counted offset 10m)
            or increase(dueline:counted[10m])
          )

      - record: dueline:seconds:p90_10m
        expr: |
          label_replace(
            histogram_quantile(0.9, sum by (namespace, metric, le) (dueline:counted:10m{le!=""})) >= 0,
            "metric", "$1", "metric", "(.+)_bucket"
          )
