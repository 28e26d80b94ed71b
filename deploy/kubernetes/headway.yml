# Needs the image from the Dockerfile, a ConfigMap "headway" with headway.toml, and a Secret
# "headway" with HEADWAY_TOKEN. The config must have a PostgreSQL store, and list the names
# that pods use for it. In the namespace "monitoring": hosts = ["headway", "headway.monitoring"].
# For the workers' own probe, see docs/probe.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headway
spec:
  replicas: 2
  selector:
    matchLabels: {app: headway}
  template:
    metadata:
      labels: {app: headway}
    spec:
      enableServiceLinks: false
      containers:
        - name: headway
          image: headway:0.2.0
          envFrom:
            - secretRef: {name: headway}
          ports:
            - {name: http, containerPort: 8460}
          # An upgrade of the store may take many minutes, and a restart would begin it again.
          startupProbe:
            httpGet: {path: /static/icon.svg, port: http}
            periodSeconds: 5
            failureThreshold: 1440
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
          # Not /healthz: it fails while the store is down, and a restart would stop that alert.
          livenessProbe:
            httpGet: {path: /static/icon.svg, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 150
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/headway, readOnly: true}
      volumes:
        - name: config
          configMap: {name: headway}
---
apiVersion: v1
kind: Service
metadata:
  name: headway
spec:
  selector: {app: headway}
  ports:
    - {name: http, port: 8460, targetPort: http}
