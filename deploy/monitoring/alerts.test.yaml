# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [alerts.yaml]
tests:
  - name: RdviDown
    interval: 1m
    input_series:
      - {series: 'rdvi_ready{pod="a"}', values: 0x60}
      - {series: 'rdvi_ready{pod="b"}', values: 1x30 0x30}
    alert_rule_test:
      - {alertname: RdviDown, eval_time: 30m, exp_alerts: []}
      - alertname: RdviDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: No worker is ready.
  - name: RdviWorkerPaused
    interval: 1m
    input_series:
      - {series: 'rdvi_ready{pod="a"}', values: 1x10 0x5 1x10 0x30}
    alert_rule_test:
      - {alertname: RdviWorkerPaused, eval_time: 16m, exp_alerts: []}
      - alertname: RdviWorkerPaused
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: ticket, pod: a}
            exp_annotations:
              summary: A worker has not been ready for 10 minutes.
  - name: RdviLagGrowing
    interval: 1m
    input_series:
      - {series: 'rdvi_lag_records{topic="comments"}', values: 90000-1000x30 60000+1000x40}
      - {series: 'rdvi_lag_records{topic="news"}', values: 0+10x70}
    alert_rule_test:
      - {alertname: RdviLagGrowing, eval_time: 30m, exp_alerts: []}
      - alertname: RdviLagGrowing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: page, topic: comments}
            exp_annotations:
              summary: The workers are far behind, and are not catching up.
  - name: RdviSlowLabels
    interval: 1m
    input_series:
      - {series: 'rdvi_latency_seconds_bucket{le="60.0"}', values: 0+95x30 2900+50x40}
      - {series: 'rdvi_latency_seconds_bucket{le="300.0"}', values: 0+100x71}
      - {series: 'rdvi_latency_seconds_bucket{le="+Inf"}', values: 0+100x71}
    alert_rule_test:
      - {alertname: RdviSlowLabels, eval_time: 30m, exp_alerts: []}
      - alertname: RdviSlowLabels
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: A tenth of the labels come over a minute after their comments.
  - name: RdviDeadLetters
    interval: 1m
    input_series:
      - {series: 'rdvi_labels_total', values: 0+100x70}
      - {series: 'rdvi_dead_letters_total{reason="tombstone"}', values: 0+50x70}
      - {series: 'rdvi_dead_letters_total{reason="invalid_json"}', values: 0+1x30 40+10x40}
    alert_rule_test:
      - {alertname: RdviDeadLetters, eval_time: 30m, exp_alerts: []}
      - alertname: RdviDeadLetters
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: ticket, reason: invalid_json}
            exp_annotations:
              summary: There are more than 2 dead letters for every 100 labels.
  - name: RdviDeadLetters, when nothing is labelled at all
    interval: 1m
    input_series:
      - {series: 'rdvi_dead_letters_total{reason="invalid_event"}', values: 0x30 0+10x40}
    alert_rule_test:
      - {alertname: RdviDeadLetters, eval_time: 30m, exp_alerts: []}
      - alertname: RdviDeadLetters
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: ticket, reason: invalid_event}
            exp_annotations:
              summary: There are more than 2 dead letters for every 100 labels.
  - name: RdviDegraded
    interval: 1m
    input_series:
      - {series: 'rdvi_labels_total', values: 0+100x70}
      - {series: 'rdvi_degraded_labels_total{kind="no_news"}', values: 0+10x30 350+50x40}
    alert_rule_test:
      - {alertname: RdviDegraded, eval_time: 30m, exp_alerts: []}
      - alertname: RdviDegraded
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: ticket, kind: no_news}
            exp_annotations:
              summary: Over a fifth of the labels are degraded.
  - name: RdviDrift
    interval: 1m
    input_series:
      - {series: 'rdvi_probability_count{lang="zh"}', values: 0+100x900}
      - {series: 'rdvi_probability_sum{lang="zh"}', values: 0+40x600 24070+70x300}
      - {series: 'rdvi_probability_count{lang="en"}', values: 0+1x900}
      - {series: 'rdvi_probability_sum{lang="en"}', values: 0x600 0+1x300}
    alert_rule_test:
      - {alertname: RdviDrift, eval_time: 10h, exp_alerts: []}
      - alertname: RdviDrift
        eval_time: 13h
        exp_alerts:
          - exp_labels: {severity: ticket, lang: zh}
            exp_annotations:
              summary: The mean probability of irony is over 0.1 from that of the last week.
  - name: RdviTritonQueue
    interval: 1m
    input_series:
      - {series: 'nv_inference_request_success{model="detector"}', values: 0+10x70}
      - {series: 'nv_inference_queue_duration_us{model="detector"}', values: 0+1e6x30 6e7+3e7x40}
    alert_rule_test:
      - {alertname: RdviTritonQueue, eval_time: 30m, exp_alerts: []}
      - alertname: RdviTritonQueue
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: ticket, model: detector}
            exp_annotations:
              summary: Calls wait over 2 s for Triton.
