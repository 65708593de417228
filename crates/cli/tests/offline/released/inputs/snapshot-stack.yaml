apiVersion: csikeeper.io/v1alpha1
kind: SnapshotStack
metadata: {name: cluster}
spec: {}
