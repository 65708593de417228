# A cluster of one node, with every setting that reaches a pod.
apiVersion: csikeeper.io/v1alpha1
kind: StorageConfig
metadata: {name: cluster}
spec:
  kubeletDir: /data/kubelet
  imageMirrors: [{source: registry.k8s.io, mirror: mirror.example.com/k8s}]
  imagePullSecrets: [{name: pull}]
  proxy: {httpsProxy: "http://proxy.example.com:3128", noProxy: .example.com}
  trustedCA: {name: corporate-ca, key: ca-bundle.crt}
  tlsProfile: {type: Modern}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: corporate-ca, namespace: csikeeper}
data:
  ca-bundle.crt: |
    -----BEGIN CERTIFICATE-----
    AAAA
    -----END CERTIFICATE-----
---
apiVersion: v1
kind: Node
metadata: {name: only, labels: {kubernetes.io/os: linux}}
