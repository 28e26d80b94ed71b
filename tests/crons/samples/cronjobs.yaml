apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData: {password: hunter2}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: invoices
  namespace: shop
spec:
  schedule: "30 5 * * 1-5"
  timeZone: Europe/Prague
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 7200
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: invoices
              image: shop:1.10
              command: &python [python, manage.py]
              args:
                - send_invoices
                - "--until=12:30"
              envFrom:
                - secretRef: {name: shop}
            - name: proxy
              image: shop:1.10
              command: *python
          volumes:
            - name: keys
              secret: {secretName: shop, defaultMode: 0400}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sitemap
spec:
  schedule: "@every 1h30m"
  jobTemplate:
    spec:
      template:
        spec:
          containers:
            - name: sitemap
              image: shop:1.10
              command:
                - /bin/sh
                - -c
                - |
                  build-sitemap
                  echo "café"
