# Mutual TLS as PMEM-CSI used it up to 0.8: each node plugin dials the registry in the controller, and the controller
# dials each node plugin. Both expect a fixed name of the other, whatever address they dial.
#
# This shows the certificates and how pods get them. Add the driver's own arguments and mounts.
apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata:
  name: pmem-csi.intel.com
spec:
  tls:
    identities:
      - {name: registry, secretName: pmem-registry, dnsNames: [pmem-registry]}
      # To bring a key, or a key with its certificate and CA, add `fromSecret: {name: YOURS}`.
      - {name: node, secretName: pmem-node-controller, dnsNames: [pmem-node-controller]}
    connections:
      - {client: node, server: registry, serverName: pmem-registry}
      - {client: registry, server: node, serverName: pmem-node-controller}
  plugin:
    image: example.com/pmem-csi-driver:v0.8.0
    capabilities: [Provision]
    controller:
      replicas: 1
      container:
        args: [-caFile=/certs/ca.crt, -certFile=/certs/tls.crt, -keyFile=/certs/tls.key]
        volumeMounts: [{name: certs, mountPath: /certs, readOnly: true}]
      pod:
        volumes: [{name: certs, secret: {secretName: pmem-registry}}]
    node:
      container:
        args: [-caFile=/certs/ca.crt, -certFile=/certs/tls.crt, -keyFile=/certs/tls.key]
        volumeMounts: [{name: certs, mountPath: /certs, readOnly: true}]
      pod:
        volumes: [{name: certs, secret: {secretName: pmem-node-controller}}]
