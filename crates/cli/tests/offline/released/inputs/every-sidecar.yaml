# The name is too long for its objects' names, which so get a hash.
apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata: {name: a-driver-with-a-very-long-name.storage.example.com}
spec:
  logLevel: Debug
  plugin:
    image: example.com/disk:v1
    capabilities: [Provision, Attach, Resize, Snapshot, Capacity, HealthMonitor]
  extraManifests:
    - apiVersion: batch/v1
      kind: Job
      metadata: {name: prepare}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers: [{name: prepare, image: registry.k8s.io/prepare:v1}]
