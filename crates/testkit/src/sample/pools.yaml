apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.${SHORT}.example.com
  labels:
    chart: ${VERSION}
spec:
  group: ${SHORT}.example.com
  scope: Cluster
  names: {kind: Pool, plural: pools}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object}
