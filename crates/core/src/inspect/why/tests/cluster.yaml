# A cluster in which all is well, and the pod shop/db runs. The time is 01:00:00, and everything was created at 00:00:00.
Node n1: &node
  metadata: {labels: {zone: a}}
  status: {conditions: [{type: Ready, status: "True", lastTransitionTime: "1970-01-01T00:00:00Z"}]}
Node n2: {<<: *node, metadata: {labels: {zone: b}}}
CSINode n1: &registered {spec: {drivers: [{name: disk.csi.io, topologyKeys: [zone], allocatable: {count: 1}}]}}
CSINode n2: *registered
CSIDriver disk.csi.io: {spec: {attachRequired: true}}
StorageClass fast: {provisioner: disk.csi.io, volumeBindingMode: Immediate}
VolumeSnapshotClass copies: {driver: disk.csi.io}
ClusterRole all: {rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}
ClusterRoleBinding all:
  roleRef: {kind: ClusterRole, name: all}
  subjects: [{kind: ServiceAccount, name: default, namespace: csi}]
DaemonSet csi/plugin:
  spec:
    selector: {matchLabels: {app: plugin}}
    template:
      spec:
        containers:
          - {name: driver, image: example.com/disk:v1}
          - name: registrar
            image: csi-node-driver-registrar:v2.9.0
            args: [--kubelet-registration-path=/var/lib/kubelet/plugins/disk.csi.io/csi.sock]
        volumes: [{name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
Deployment csi/control:
  spec:
    replicas: 1
    selector: {matchLabels: {app: control}}
    template:
      spec:
        containers:
          - {name: driver, image: example.com/disk:v1}
          - {name: provisioner, image: csi-provisioner:v5.0.0, args: [--leader-election]}
          - {name: attacher, image: csi-attacher:v4.0.0}
          - {name: resizer, image: csi-resizer:v1.9.0}
          - {name: snapshotter, image: csi-snapshotter:v8.4.0}
Deployment csi/snapshots:
  spec:
    replicas: 1
    selector: {matchLabels: {app: snapshots}}
    template: {spec: {containers: [{name: main, image: snapshot-controller:v8.4.0}]}}
Pod csi/plugin-1:
  metadata: &plugin {ownerReferences: [{kind: DaemonSet, name: plugin, uid: u, controller: true}]}
  spec: {nodeName: n1}
  status: &running
    phase: Running
    conditions: [{type: Ready, status: "True"}]
    containerStatuses: [{name: driver, ready: true, state: {running: {startedAt: "1970-01-01T00:00:00Z"}}}]
Pod csi/plugin-2: {metadata: *plugin, spec: {nodeName: n2}, status: *running}
Pod csi/control-1:
  metadata: {ownerReferences: [{kind: ReplicaSet, name: control-a, uid: u, controller: true}]}
  spec: {nodeName: n1}
  status: *running
Pod csi/snapshots-1:
  metadata: {ownerReferences: [{kind: ReplicaSet, name: snapshots-a, uid: u, controller: true}]}
  spec: {nodeName: n1}
  status: *running
Pod shop/db:
  spec:
    nodeName: n1
    containers: [{name: app, env: [{name: PLAIN, value: private-setting}]}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  status: *running
PersistentVolumeClaim shop/data:
  spec: {storageClassName: fast, volumeName: pv, volumeMode: Filesystem, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  status: {phase: Bound, capacity: {storage: 1Gi}}
PersistentVolume pv:
  spec:
    storageClassName: fast
    volumeMode: Filesystem
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    persistentVolumeReclaimPolicy: Delete
    claimRef: {namespace: shop, name: data, uid: data-uid}
    csi: {driver: disk.csi.io, volumeHandle: disk-7}
  status: {phase: Bound}
VolumeAttachment va:
  spec: {attacher: disk.csi.io, nodeName: n1, source: {persistentVolumeName: pv}}
  status: {attached: true}
