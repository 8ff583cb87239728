# Runs the tasks of jobs.toml. Use an image that also has what those tasks need.
apiVersion: apps/v1
kind: Deployment
metadata: { name: dueline-worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: dueline-worker } }
  template:
    metadata: { labels: { app: dueline-worker } }
    spec:
      # Kubernetes would otherwise add variables that begin with DUELINE_, named after the Service.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      # Keep it 15 s longer than DUELINE_DRAIN.
      terminationGracePeriodSeconds: 615
      # The pod's first process then reaps what a killed job leaves behind.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: dueline
          args: [worker, /etc/dueline/jobs.toml]
          # DUELINE_BROKER, and the variables that the tasks need.
          envFrom: [{ secretRef: { name: dueline-worker } }]
          env:
            - { name: DUELINE_WORKER_HTTP, value: "0.0.0.0:9471" }
            # A stop waits this long for running jobs.
            - { name: DUELINE_DRAIN, value: 600s }
            - { name: DUELINE_LOG_FORMAT, value: json }
          ports: [{ name: http, containerPort: 9471 }]
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          resources: { requests: { cpu: 100m, memory: 128Mi } }
          volumeMounts: [{ name: jobs, mountPath: /etc/dueline, readOnly: true }]
      volumes: [{ name: jobs, configMap: { name: dueline-jobs } }]
