# The NFS driver of the Kubernetes project. Put your server and its export into the class.
apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata:
  name: nfs.csi.k8s.io
spec:
  plugin:
    image: registry.k8s.io/sig-storage/nfsplugin:v4.13.4
    capabilities: [Provision, Resize, Snapshot]
    csiDriver: {fsGroupPolicy: File, volumeLifecycleModes: [Persistent]}
    controller:
      # It mounts the export to make a directory for each volume.
      hostMounts: [Pods]
      pod: {hostNetwork: true}
      container:
        args: ["--endpoint=$(CSI_ENDPOINT)", "--nodeid=$(NODE_NAME)", "--v=$(LOG_LEVEL)"]
      # A class can name a Secret with the mount options for deleting a volume.
      rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
    node:
      # A mount keeps the network in which it was made, and must outlive this pod.
      pod: {hostNetwork: true}
      container:
        args: ["--endpoint=$(CSI_ENDPOINT)", "--nodeid=$(NODE_NAME)", "--v=$(LOG_LEVEL)"]
    sidecars:
      # Snapshots and clones copy every file, which takes time.
      provisioner: {args: [--extra-create-metadata, --timeout=20m]}
      snapshotter: {args: [--timeout=20m]}
  storageClasses:
    - name: nfs
      parameters: {server: nfs.example.com, share: /export}
      mountOptions: [nfsvers=4.1]
