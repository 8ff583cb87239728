apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [node.yaml, worker.yaml, notify.yaml]
# Build compose/Dockerfile, push it, and name it here.
images: [{ name: dueline, newName: registry.example.com/dueline, newTag: "1" }]
# Its name gets a hash of the file, so an edit replaces the workers, each after it has drained.
configMapGenerator: [{ name: dueline-jobs, files: [jobs.toml] }]
