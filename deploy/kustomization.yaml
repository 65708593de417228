# The kustomize base: what `csikeeper install` applies, but for the Namespace. See docs/start/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - operator.yaml
patches:
  # Deleting a CRD deletes its resources, and drivers may need the quota, so Flux and Argo CD are told to leave these.
  - target: {kind: CustomResourceDefinition|ResourceQuota}
    patch: |
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata:
        name: each
        annotations:
          argocd.argoproj.io/sync-options: Prune=false,Delete=false
          kustomize.toolkit.fluxcd.io/prune: disabled
