# The host-path driver of the Kubernetes project, which is meant for tests. A volume is a directory on one node.
apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata:
  name: hostpath.csi.k8s.io
spec:
  plugin:
    image: registry.k8s.io/sig-storage/hostpathplugin:v1.17.1
    capabilities: [Provision, Capacity, Resize, Snapshot]
    provisioning: PerNode
    csiDriver: {fsGroupPolicy: File, podInfoOnMount: true, volumeLifecycleModes: [Persistent, Ephemeral]}
    controller:
      # It serves the resizer alone. It knows no node's volumes, so it leaves the growing to the nodes.
      container:
        args: ["--endpoint=$(CSI_ENDPOINT)", "--nodeid=$(NODE_NAME)", --statedir=/tmp, --disable-controller-expansion]
    node:
      # Block volumes are loop devices.
      hostMounts: [Dev]
      container:
        args: ["--endpoint=$(CSI_ENDPOINT)", "--nodeid=$(NODE_NAME)", "--v=$(LOG_LEVEL)"]
        volumeMounts: [{name: data, mountPath: /csi-data-dir}]
      pod:
        volumes: [{name: data, hostPath: {path: /var/lib/csi-hostpath-data, type: DirectoryOrCreate}}]
  storageClasses:
    - name: host-path
