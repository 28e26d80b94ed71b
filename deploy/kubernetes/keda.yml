# Scales the workers of one queue with KEDA. See "Autoscaling" in docs/prometheus.md.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mail-workers
spec:
  scaleTargetRef:
    name: mail-workers
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: max(headway_queue_slots_needed{source="shop", queue="mail"})
        # The slots of one pod, such as Celery's --concurrency.
        threshold: "4"
        # The figure is absent while it is unknown. KEDA would otherwise take that for zero.
        ignoreNullValues: "false"
