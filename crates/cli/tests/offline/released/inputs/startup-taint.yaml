apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata:
  name: disk.example.com
spec:
  namespace: storage
  plugin:
    image: example.com/disk:v1
    capabilities: [Provision, Attach]
    node:
      pod:
        tolerations: [{key: storage, operator: Exists}]
  startupTaint: {key: disk.example.com/agent-not-ready}
  rollout:
    strategy: Evict
    eviction: {timeoutSeconds: 900}
    verifyMounts: true
    windows: [{days: [Sat, Sun], start: "22:00", end: "04:00", timeZone: Europe/Berlin}]
