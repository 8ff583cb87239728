# A StatefulSet, since only one may run, and its open incidents must outlast it.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: dueline-notify }
spec:
  replicas: 1
  serviceName: dueline-notify
  selector: { matchLabels: { app: dueline-notify } }
  template:
    metadata: { labels: { app: dueline-notify } }
    spec:
      # Kubernetes would otherwise add variables that begin with DUELINE_, named after the Service.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      terminationGracePeriodSeconds: 30
      containers:
        - name: notify
          image: dueline
          args: [notify]
          # DUELINE_BROKER and DUELINE_NOTIFY.
          envFrom: [{ secretRef: { name: dueline-notify } }]
          env:
            - { name: DUELINE_NOTIFY_HTTP, value: "0.0.0.0:9472" }
            - { name: XDG_STATE_HOME, value: /var/lib/dueline-notify }
            - { name: DUELINE_LOG_FORMAT, value: json }
          ports: [{ name: http, containerPort: 9472 }]
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          resources: { requests: { cpu: 50m, memory: 128Mi } }
          volumeMounts: [{ name: state, mountPath: /var/lib/dueline-notify }]
  volumeClaimTemplates:
    - metadata: { name: state }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
