# The SMB driver of the Kubernetes project. Put your share into the class, and create the Secret that it names, with
# the keys `username` and `password`.
apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata:
  name: smb.csi.k8s.io
spec:
  plugin:
    image: registry.k8s.io/sig-storage/smbplugin:v1.20.3
    capabilities: [Provision, Resize]
    csiDriver: {podInfoOnMount: true, volumeLifecycleModes: [Persistent, Ephemeral]}
    controller:
      # It mounts the share to make a directory for each volume.
      pod: {hostNetwork: true}
      container:
        args: ["--endpoint=$(CSI_ENDPOINT)", "--v=$(LOG_LEVEL)"]
        securityContext: {privileged: true}
      rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
    node:
      # A mount keeps the network in which it was made, and must outlive this pod.
      pod:
        hostNetwork: true
        volumes: [{name: kerberos, hostPath: {path: /var/lib/kubelet/kerberos, type: DirectoryOrCreate}}]
      container:
        args:
          - --endpoint=$(CSI_ENDPOINT)
          - --nodeid=$(NODE_NAME)
          - --v=$(LOG_LEVEL)
          # This is the default, but only a path that is written here moves with the kubelet's directory.
          - --krb5-cache-directory=/var/lib/kubelet/kerberos/
        # The driver leaves Kerberos tickets here for the host.
        volumeMounts: [{name: kerberos, mountPath: /var/lib/kubelet/kerberos}]
      # For an inline volume, the driver reads the Secret itself.
      rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
    sidecars:
      provisioner: {args: [--extra-create-metadata]}
  storageClasses:
    - name: smb
      parameters:
        source: //smb.example.com/share
        csi.storage.k8s.io/provisioner-secret-name: smb-account
        csi.storage.k8s.io/provisioner-secret-namespace: csikeeper
        csi.storage.k8s.io/node-stage-secret-name: smb-account
        csi.storage.k8s.io/node-stage-secret-namespace: csikeeper
