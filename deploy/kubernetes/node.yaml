# Two nodes, with the dashboard and the API behind the Service `dueline`. See docs/production.md.
apiVersion: apps/v1
kind: Deployment
metadata: { name: dueline-node }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  selector: { matchLabels: { app: dueline-node } }
  template:
    metadata: { labels: { app: dueline-node } }
    spec:
      # Kubernetes would otherwise add variables that begin with DUELINE_, named after the Service.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: dueline-node } }
      containers:
        - name: node
          image: dueline
          args: [serve]
          # DUELINE_BROKER, DUELINE_STORE and DUELINE_TOKEN.
          envFrom: [{ secretRef: { name: dueline-node } }]
          env:
            - { name: DUELINE_HTTP, value: "0.0.0.0:9470" }
            - { name: DUELINE_LOG_FORMAT, value: json }
          ports: [{ name: http, containerPort: 9470 }]
          # A node answers nothing until it has opened and migrated the store.
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          resources: { requests: { cpu: 500m, memory: 512Mi } }
---
apiVersion: v1
kind: Service
metadata: { name: dueline }
spec:
  selector: { app: dueline-node }
  ports: [{ name: http, port: 9470, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: dueline-node }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app: dueline-node } }
