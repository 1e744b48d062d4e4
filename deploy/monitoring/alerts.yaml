# Rules for Prometheus. docs/runbook.md has an entry under each alert's name.
groups:
  - name: rdvi
    rules:
      - alert: RdviDown
        expr: absent(rdvi_ready == 1)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No worker is ready.
      - alert: RdviWorkerPaused
        expr: rdvi_ready == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A worker has not been ready for 10 minutes.
      - alert: RdviLagGrowing
        expr: >-
          max by (topic) (rdvi_lag_records) > 10000
          and deriv(max by (topic) (rdvi_lag_records)[10m:1m]) >= 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: The workers are far behind, and are not catching up.
      - alert: RdviSlowLabels
        expr: histogram_quantile(0.9, sum by (le) (rate(rdvi_latency_seconds_bucket[5m]))) > 60
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: A tenth of the labels come over a minute after their comments.
      - alert: RdviDeadLetters
        expr: >-
          sum by (reason) (rate(rdvi_dead_letters_total{reason!~"tombstone|unsupported_language"}[10m]))
          > scalar(0.02 * (sum(rate(rdvi_labels_total[10m])) or vector(0)))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: There are more than 2 dead letters for every 100 labels.
      - alert: RdviDegraded
        expr: >-
          sum by (kind) (rate(rdvi_degraded_labels_total[10m]))
          > scalar(0.2 * sum(rate(rdvi_labels_total[10m])))
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Over a fifth of the labels are degraded.
      - record: lang:rdvi_probability:mean1h
        expr: >-
          sum by (lang) (increase(rdvi_probability_sum[1h]))
          / (sum by (lang) (increase(rdvi_probability_count[1h])) > 500)
      - alert: RdviDrift
        expr: abs(lang:rdvi_probability:mean1h - avg_over_time(lang:rdvi_probability:mean1h[7d])) > 0.1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: The mean probability of irony is over 0.1 from that of the last week.
      - alert: RdviTritonQueue
        expr: >-
          sum by (model) (rate(nv_inference_queue_duration_us{model=~"ranker|detector"}[5m])) / 1e6
          / sum by (model) (rate(nv_inference_request_success[5m])) > 2
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Calls wait over 2 s for Triton.
