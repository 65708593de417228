# A patch for the Flux Kustomization that applies csikeeper's resources. See docs/guides/gitops.md.
# Flux compares observedGeneration by itself, tries `failed` before `current`, and otherwise waits.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: storage
  namespace: flux-system
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: csikeeper.io/v1alpha1
      kind: StorageDriver
      failed: &failed >-
        has(status.conditions) &&
        status.conditions.exists(c, c.type in ['Degraded', 'Stalled'] && c.status == 'True')
      current: &current >-
        has(status.phase) && status.phase in ['Unmanaged', 'Removed'] ||
        has(status.conditions) && status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    - apiVersion: csikeeper.io/v1alpha1
      kind: SnapshotStack
      failed: *failed
      current: *current
