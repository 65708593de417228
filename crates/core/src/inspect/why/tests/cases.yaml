# Each case changes cluster.yaml, first by the named `changes` in `with` and then by its own merge patches. It asks about
# the pod shop/db unless it says otherwise, and expects `CAUSE at OBJECT`, or a note that has the words of `fine`.
changes:
  creating:
    Pod shop/db:
      status: {phase: Pending, conditions: [], containerStatuses: [{name: app, state: {waiting: {reason: ContainerCreating}}}]}
  unscheduled:
    Pod shop/db:
      spec: {nodeName: null}
      status:
        phase: Pending
        containerStatuses: null
        conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/2 nodes are available: 2 Insufficient cpu."}]
    VolumeAttachment va: null
  pending:
    PersistentVolumeClaim shop/data: {spec: {volumeName: null}, status: {phase: Pending, capacity: null}}
    PersistentVolume pv: null
    VolumeAttachment va: null
  late: {StorageClass fast: {volumeBindingMode: WaitForFirstConsumer}}
  unattached: {VolumeAttachment va: {status: {attached: false}}}
  leaving:
    Pod shop/db:
      metadata: {deletionTimestamp: "1970-01-01T00:10:00Z", deletionGracePeriodSeconds: 30}
      status: {phase: Succeeded, containerStatuses: []}
  deleted claim:
    PersistentVolumeClaim shop/data: {metadata: {deletionTimestamp: "1970-01-01T00:10:00Z", finalizers: [kubernetes.io/pvc-protection]}}
  released:
    Pod shop/db: null
    PersistentVolumeClaim shop/data: null
    VolumeAttachment va: null
    PersistentVolume pv: {status: {phase: Released}}
  growing: {PersistentVolumeClaim shop/data: {spec: {resources: {requests: {storage: 2Gi}}}}}
  only a provisioner:
    Deployment csi/control:
      spec: {template: {spec: {containers: [{name: driver, image: example.com/disk:v1}, {name: p, image: csi-provisioner:v5.0.0}]}}}
  no replica: {Deployment csi/control: {spec: {replicas: 0}}, Pod csi/control-1: null}
  n1 down: {Node n1: {status: {conditions: [{type: Ready, status: Unknown}]}}}
  n2 down: {Node n2: {status: {conditions: [{type: Ready, status: Unknown}]}}}
  crashing plugin:
    Pod csi/plugin-1:
      status:
        conditions: []
        containerStatuses: [{name: driver, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}]
  in zone a:
    PersistentVolume pv: {spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}}
  held on n2:
    VolumeAttachment va: {spec: {nodeName: n2}}
    Pod shop/old: {spec: {nodeName: n2, volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}, status: {phase: Running}}
  snapshot:
    VolumeSnapshot shop/copy: {spec: {volumeSnapshotClassName: copies, source: {persistentVolumeClaimName: data}}}
  content:
    VolumeSnapshot shop/copy: {status: {boundVolumeSnapshotContentName: content, readyToUse: false}}
    VolumeSnapshotContent content: {spec: {driver: disk.csi.io}}
  restoring:
    PersistentVolumeClaim shop/new:
      spec:
        storageClassName: fast
        volumeMode: Filesystem
        resources: {requests: {storage: 1Gi}}
        dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: copy}
      status: {phase: Pending}
  mount error:
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'MountVolume.SetUp failed for volume "pv" : rpc error: code = Internal desc = bad superblock'}
  uninstalled:
    {DaemonSet csi/plugin: null, Deployment csi/control: null, CSINode n1: {spec: {drivers: []}}, CSINode n2: {spec: {drivers: []}}}

cases:
  # Provisioning
  - {with: [unscheduled], PersistentVolumeClaim shop/data: null, PersistentVolumeClaim shop/date: {}, is: claim-not-found at PersistentVolumeClaim shop/data, says: perhaps to date}
  - with: [unscheduled, pending]
    PersistentVolumeClaim shop/data: {spec: {storageClassName: fsat}}
    is: class-not-found at StorageClass fsat
    says: the class fast
  - with: [unscheduled, pending]
    PersistentVolumeClaim shop/data: {metadata: {annotations: {volume.beta.kubernetes.io/storage-class: old}}}
    is: class-not-found at StorageClass old
  - with: [unscheduled, pending]
    PersistentVolumeClaim shop/data: {spec: {storageClassName: null}}
    is: no-default-class at PersistentVolumeClaim shop/data
    says: kubectl annotate storageclass fast
  - with: [unscheduled, pending]
    PersistentVolumeClaim shop/data: {spec: {storageClassName: by-hand}}
    PersistentVolume small: {spec: {storageClassName: by-hand, volumeMode: Filesystem, accessModes: [ReadWriteOnce], capacity: {storage: 500Mi}}}
    is: no-matching-volume at PersistentVolumeClaim shop/data
    says: PersistentVolume small has only 500Mi
  - with: [unscheduled]
    PersistentVolumeClaim shop/data: {status: {phase: Pending}}
    PersistentVolume pv: {spec: {claimRef: {uid: earlier}, persistentVolumeReclaimPolicy: Retain}, status: {phase: Released}}
    is: volume-reserved at PersistentVolume pv
    says: an earlier claim of the same name
  - {with: [unscheduled], PersistentVolumeClaim shop/data: {status: {phase: Lost}}, PersistentVolume pv: null, is: claim-lost at PersistentVolumeClaim shop/data}
  - {with: [unscheduled, pending, uninstalled], is: driver-not-installed at StorageClass fast}
  - with: [unscheduled, pending]
    StorageClass fast: {provisioner: disk.csi.oi}
    is: driver-not-installed at StorageClass fast
    says: If disk.csi.io was meant
  - with: [unscheduled, pending]
    Deployment csi/control: {spec: {template: {spec: {containers: [{name: driver, image: example.com/disk:v1}, {name: a, image: csi-attacher:v4.0.0}]}}}}
    is: provisioner-missing at StorageClass fast
  - {with: [unscheduled, pending], Deployment csi/control: null, is: provisioner-missing at StorageClass fast, says: a managed cloud}
  - with: [unscheduled, pending]
    Deployment csi/control: null
    Lease csi/disk-csi-io: {spec: {holderIdentity: hidden, renewTime: "1970-01-01T00:59:58Z"}}
    is: unexplained at PersistentVolumeClaim shop/data
  - {with: [unscheduled, pending], StorageClass fast: {provisioner: rancher.io/local-path}, is: unexplained at PersistentVolumeClaim shop/data}
  - {with: [unscheduled, pending, no replica], is: controller-down at Deployment csi/control, says: kubectl scale deployment control -n csi --replicas=1}
  - with: [unscheduled, pending]
    Lease csi/disk-csi-io: {spec: {holderIdentity: control-1, renewTime: "1970-01-01T00:30:00Z"}}
    is: controller-down at Deployment csi/control
    says: has not renewed Lease csi/disk-csi-io for 30 minutes
  - {with: [unscheduled, pending], ClusterRoleBinding all: null, is: sidecar-forbidden at ServiceAccount csi/default, says: persistentvolumes}
  - with: [unscheduled, pending]
    StorageClass fast:
      parameters: {csi.storage.k8s.io/provisioner-secret-name: "${pvc.name}-key", csi.storage.k8s.io/provisioner-secret-namespace: "${pvc.namespace}"}
    is: secret-not-found at Secret shop/data-key
  - with: [unscheduled, pending]
    Event shop/e: {involvedObject: {uid: data-uid}, reason: ProvisioningFailed, message: "rpc error: code = InvalidArgument desc = no such pool"}
    is: driver-error at PersistentVolumeClaim shop/data
    says: "Log of control-1/driver: create pvc-data-uid"
  - with: [unscheduled, pending]
    Event shop/e: {involvedObject: {uid: earlier}, reason: ProvisioningFailed, message: "rpc error: code = InvalidArgument desc = no such pool"}
    is: unexplained at PersistentVolumeClaim shop/data
  - with: [unscheduled, pending, late]
    PersistentVolumeClaim shop/data: {metadata: {annotations: {volume.kubernetes.io/selected-node: n1}}}
    Node n1: {metadata: {labels: {zone: null}}}
    is: topology-mismatch at StorageClass fast
    says: lacks the label zone
  - ask: StatefulSet shop/set
    StatefulSet shop/set:
      spec: {replicas: 1, volumeClaimTemplates: [{metadata: {name: disk}, spec: {resources: {requests: {storage: 2Gi}}}}]}
    ResourceQuota shop/cap: {status: {hard: {requests.storage: 2Gi}, used: {requests.storage: 1Gi}}}
    is: claim-refused at ResourceQuota shop/cap
    says: PersistentVolumeClaim shop/disk-set-0
  - with: [unscheduled]
    Pod shop/db: {spec: {volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {}}}}]}}
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedBinding, message: "create PVC db-tmp: denied by a policy"}
    is: claim-refused at Pod shop/db
  - with: [unscheduled, pending]
    Pod csi/control-1:
      status:
        containerStatuses:
          - {name: provisioner, ready: true}
          - {name: snapshotter, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}}
    is: unexplained at PersistentVolumeClaim shop/data

  # Scheduling
  - {with: [creating, pending, late], is: scheduler-bypassed at Pod shop/db}
  - {ask: PersistentVolumeClaim shop/data, with: [creating, pending, late], is: scheduler-bypassed at Pod shop/db}
  - with: [unscheduled, pending, late]
    StorageClass fast: {allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [c]}]}]}
    is: topology-mismatch at StorageClass fast
    says: zone in (c)
  - {with: [unscheduled, pending, late], CSIDriver disk.csi.io: {spec: {storageCapacity: true}}, is: no-capacity at StorageClass fast, says: --enable-capacity}
  - with: [unscheduled, pending, late]
    CSIDriver disk.csi.io: {spec: {storageCapacity: true}}
    CSIStorageCapacity csi/a: {storageClassName: fast, nodeTopology: {matchLabels: {zone: a}}, capacity: 9Gi, maximumVolumeSize: 512Mi}
    is: no-capacity at StorageClass fast
    says: 512Mi
  - {with: [unscheduled, in zone a], Pod shop/db: {spec: {nodeSelector: {zone: b}}}, is: volume-node-affinity at PersistentVolume pv}
  - {with: [unscheduled, in zone a], Node n1: {spec: {unschedulable: true}}, is: volume-node-affinity at PersistentVolume pv, says: kubectl uncordon n1}
  - {with: [unscheduled, in zone a, n1 down], is: node-not-ready at Node n1, says: make sure that it is powered off}
  - with: [unscheduled, in zone a]
    Node n1: {spec: {taints: [{key: disk.csi.io/agent-not-ready, effect: NoExecute}]}}
    is: startup-taint at Node n1
    says: kubectl taint node n1 disk.csi.io/agent-not-ready-
  - with: [unscheduled, in zone a, crashing plugin]
    Node n1: {spec: {taints: [{key: disk.csi.io/agent-not-ready, effect: NoExecute}]}}
    is: plugin-not-ready at Pod csi/plugin-1
  - with: [unscheduled, in zone a]
    Pod shop/db: {status: {conditions: [{type: PodScheduled, message: "1 node(s) exceed max volume count"}]}}
    VolumeAttachment other: {spec: {attacher: disk.csi.io, nodeName: n1, source: {persistentVolumeName: other}}, status: {attached: true}}
    is: attach-limit at Node n1
  - with: [held on n2, unscheduled]
    PersistentVolumeClaim shop/data: {spec: {accessModes: [ReadWriteOncePod]}}
    is: single-pod-claim-taken at Pod shop/old
  - {with: [unscheduled, deleted claim], is: claim-terminating at PersistentVolumeClaim shop/data, says: Retain}

  # Attaching
  - {with: [creating, held on n2], is: attached-elsewhere at Pod shop/old}
  - {with: [creating, held on n2, n2 down], is: node-not-ready at Node n2}
  - {with: [creating, held on n2], Pod shop/old: null, is: attached-elsewhere at VolumeAttachment va}
  - {with: [creating, held on n2], Pod shop/old: null, Node n2: null, is: node-gone at VolumeAttachment va}
  - with: [creating, held on n2]
    Pod shop/db: {metadata: &twin {ownerReferences: [{kind: ReplicaSet, name: web-a, controller: true}]}}
    Pod shop/old: {metadata: *twin}
    is: attached-elsewhere at Pod shop/old
    says: Recreate
  - {with: [creating, unattached, only a provisioner], is: attacher-missing at CSIDriver disk.csi.io}
  - {with: [creating, unattached, only a provisioner], CSIDriver disk.csi.io: null, is: attacher-missing at CSIDriver disk.csi.io}
  - {with: [creating, unattached, no replica], is: controller-down at Deployment csi/control}
  - with: [creating, unattached]
    VolumeAttachment va: {status: {attachError: {message: "rpc error: code = ResourceExhausted desc = too many disks"}}}
    is: attach-limit at Node n1
  - with: [creating, unattached]
    VolumeAttachment va: {status: {attachError: {message: "rpc error: code = NotFound desc = no disk"}}}
    is: driver-error at VolumeAttachment va
    says: no disk
  - with: [creating, unattached]
    PersistentVolume pv: {metadata: {deletionTimestamp: "1970-01-01T00:10:00Z", finalizers: [kubernetes.io/pv-protection]}}
    is: volume-in-use at PersistentVolume pv
  - {with: [creating, held on n2], Pod shop/old: {status: {phase: Pending}}, is: attached-elsewhere at Pod shop/old}

  # Mounting
  - {with: [creating, n1 down, crashing plugin], is: node-not-ready at Node n1}
  - {with: [creating, uninstalled], is: driver-not-installed at PersistentVolume pv}
  - with: [creating]
    DaemonSet csi/plugin: {spec: {template: {spec: {nodeSelector: {storage: "yes"}}}}}
    Pod csi/plugin-1: null
    is: no-plugin-on-node at Node n1
    says: kubectl label node n1 storage=yes
  - with: [creating]
    Node n1: {spec: {taints: [{key: gpu, effect: NoSchedule}]}}
    Pod csi/plugin-1: null
    is: no-plugin-on-node at Node n1
    says: does not tolerate the taint gpu:NoSchedule
  - {with: [creating, crashing plugin, mount error, no replica], is: plugin-not-ready at Pod csi/plugin-1, says: kubectl logs plugin-1 -n csi -c driver --previous}
  - {with: [creating], CSINode n1: {spec: {drivers: []}}, is: plugin-not-registered at Pod csi/plugin-1}
  - {with: [creating, mount error, no replica], is: driver-error at Pod shop/db, says: "Log of plugin-1/driver: mount disk-7"}
  - with: [creating, mount error]
    PersistentVolume pv: {spec: {csi: {nodeStageSecretRef: {name: key, namespace: shop}}}}
    is: secret-not-found at Secret shop/key
  - {with: [creating], Pod shop/db: {spec: {volumes: [{name: own, csi: {driver: disk.csi.io}}]}}, is: inline-not-supported at CSIDriver disk.csi.io}
  - Pod shop/db:
      status: {containerStatuses: [{name: app, state: {waiting: {reason: CreateContainerError, message: "stat /x: Transport endpoint is not connected"}}}]}
    Pod shop/web: {spec: {nodeName: n1, volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}, status: {phase: Running}}
    is: mount-broken at Pod shop/db
    says: kubectl delete pod db web -n shop
  - with: [creating]
    Event shop/e: {involvedObject: {uid: db-uid}, reason: VolumePermissionChangeInProgress, message: processed 9 files}
    is: ownership-change-slow at Pod shop/db
  - with: [creating]
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'failed for volume "pv" : timed out waiting for the condition'}
    is: unexplained at Pod shop/db
  - with: [creating]
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'failed for volume "pv" : rpc error: code = Internal desc = timed out waiting for lun 0'}
    is: driver-error at Pod shop/db
  - with: [creating]
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'failed for volume "pv" : rpc error: code = Internal desc = Host is down'}
    is: driver-error at Pod shop/db
  - with: [creating]
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'failed for volume "pv" : stat /x: stale file handle'}
    is: mount-broken at Pod shop/db
    says: "stat /x: stale file handle"

  # Resizing
  - with: [growing]
    PersistentVolumeClaim shop/data: {status: {conditions: [{type: ControllerResizeError, message: "rpc error: code = FailedPrecondition"}]}}
    Pod shop/db: {metadata: {ownerReferences: [{kind: StatefulSet, name: set, controller: true}]}}
    StatefulSet shop/set: {spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}
    is: resize-needs-offline at Pod shop/db
    says: could otherwise delete its claims and their data
  - {with: [growing, only a provisioner], is: resizer-missing at Deployment csi/control}
  - with: [growing]
    PersistentVolumeClaim shop/data: {status: {allocatedResourceStatuses: {storage: ControllerResizeInfeasible}, allocatedResources: {storage: 2Gi}}}
    is: resize-infeasible at PersistentVolumeClaim shop/data
  - with: [growing]
    PersistentVolumeClaim shop/data: {status: {conditions: [{type: ControllerResizeError, message: "rpc error: code = FailedPrecondition desc = in use"}]}}
    is: resize-needs-offline at Pod shop/db
  - with: [growing]
    PersistentVolumeClaim shop/data:
      status: {allocatedResourceStatuses: {storage: NodeResizeInProgress}, conditions: [{type: NodeResizeError, message: resize2fs failed}]}
    is: driver-error at PersistentVolumeClaim shop/data
    says: kubectl logs plugin-1
  - PersistentVolumeClaim shop/data: {status: {modifyVolumeStatus: {status: Pending, targetVolumeAttributesClassName: gold}}}
    is: class-not-found at VolumeAttributesClass gold

  # Snapshots and restores
  - {ask: &copy VolumeSnapshot shop/copy, with: [snapshot], Deployment csi/snapshots: null, is: snapshot-controller-missing at VolumeSnapshot shop/copy}
  - {ask: *copy, with: [snapshot], VolumeSnapshotClass copies: null, is: snapshot-class-not-found at VolumeSnapshotClass copies}
  - ask: *copy
    with: [snapshot]
    VolumeSnapshot shop/copy: {spec: {volumeSnapshotClassName: null}}
    VolumeSnapshotClass copies: &default {driver: disk.csi.io, metadata: {annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}}}
    VolumeSnapshotClass more: *default
    is: snapshot-class-not-found at VolumeSnapshot shop/copy
    says: "several defaults: copies, more"
  - {ask: *copy, with: [snapshot], PersistentVolumeClaim shop/data: null, is: source-not-found at PersistentVolumeClaim shop/data}
  - {ask: &new PersistentVolumeClaim shop/new, with: [snapshot, content, restoring, only a provisioner], is: snapshotter-missing at Deployment csi/control}
  - {ask: *copy, with: [snapshot, content], VolumeSnapshotContent content: {status: {error: {message: quota}}}, is: driver-error at VolumeSnapshotContent content}
  - {ask: *new, with: [snapshot, content, restoring], VolumeSnapshot shop/copy: &cut {status: {creationTime: "1970-01-01T00:00:00Z"}}, is: snapshot-not-ready at VolumeSnapshot shop/copy}
  - {ask: *new, with: [restoring], is: source-not-found at VolumeSnapshot shop/copy}
  - ask: *new
    with: [restoring]
    PersistentVolumeClaim shop/new: {spec: {dataSourceRef: {apiGroup: example.com, kind: Image, name: base}}}
    is: source-not-found at Image shop/base
  - {ask: *new, with: [snapshot, content, restoring], VolumeSnapshot shop/copy: {status: {readyToUse: true, restoreSize: 2Gi}}, is: source-mismatch at PersistentVolumeClaim shop/new, says: at least 2Gi}
  - ask: *new
    with: [restoring]
    PersistentVolumeClaim shop/new: {spec: {volumeMode: Block, dataSource: {apiGroup: null, kind: PersistentVolumeClaim, name: data}}}
    is: source-mismatch at PersistentVolumeClaim shop/new
    says: volumeMode Filesystem

  # Unmounting and deleting
  - {with: [leaving], is: unmount-stuck at Pod shop/db, says: Do not force}
  - {with: [leaving, crashing plugin], is: plugin-not-ready at Pod csi/plugin-1}
  - {ask: &data PersistentVolumeClaim shop/data, with: [deleted claim], Pod shop/db: {status: {phase: Succeeded}}, is: claim-in-use at Pod shop/db, says: kubectl delete pod db -n shop}
  - {ask: *data, with: [deleted claim, leaving, n1 down], is: node-not-ready at Node n1}
  - ask: *data
    with: [snapshot, deleted claim]
    PersistentVolumeClaim shop/data: {metadata: {finalizers: [snapshot.storage.kubernetes.io/pvc-as-source-protection]}}
    is: source-in-use at VolumeSnapshot shop/copy
  - {ask: *data, with: [deleted claim], PersistentVolumeClaim shop/data: {metadata: {finalizers: [example.com/backup]}}, is: foreign-finalizer at PersistentVolumeClaim shop/data}
  - ask: &pv PersistentVolume pv
    PersistentVolume pv: {metadata: {deletionTimestamp: "1970-01-01T00:10:00Z", finalizers: [kubernetes.io/pv-protection]}}
    is: volume-in-use at PersistentVolume pv
  - {ask: *pv, with: [released, no replica], is: controller-down at Deployment csi/control}
  - ask: *pv
    with: [released]
    PersistentVolume pv:
      metadata: {annotations: {volume.kubernetes.io/provisioner-deletion-secret-name: key, volume.kubernetes.io/provisioner-deletion-secret-namespace: csi}}
    is: secret-not-found at Secret csi/key
  - ask: *pv
    with: [released]
    VolumeAttachment va:
      metadata: {deletionTimestamp: "1970-01-01T00:10:00Z"}
      spec: {attacher: disk.csi.io, nodeName: n1, source: {persistentVolumeName: pv}}
      status: {attached: true, detachError: {message: "rpc error: code = Internal desc = busy"}}
    is: driver-error at VolumeAttachment va
    says: detach

  # These look stuck, and are not stuck on storage.
  - {fine: ""}
  - {ask: *data, with: [pending, late], Pod shop/db: null, fine: waits for its first pod}
  - {ask: *data, with: [unscheduled, pending, late], fine: "something other than storage: 0/2 nodes are available: 2 Insufficient cpu."}
  - {with: [unscheduled, pending, late, no replica], Pod shop/db: {spec: {schedulingGates: [{name: a}]}}, fine: scheduling gate}
  - {with: [unscheduled], Pod shop/db: {spec: {nodeSelector: {zone: c}}}, fine: something other than storage}
  - with: [creating]
    Event shop/e: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'failed for volume "settings" : configmap "settings" not found'}
    fine: configmap "settings" not found
  - with: [creating, mount error]
    Event shop/later: {involvedObject: {uid: db-uid}, reason: FailedCreatePodSandBox, message: no address is left, lastTimestamp: "1970-01-01T00:59:30Z"}
    fine: no address is left
  - {Pod shop/db: {status: {phase: Pending, containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff}}}]}}, with: [mount error], fine: ImagePullBackOff}
  - Pod shop/db:
      status: {containerStatuses: [{name: app, state: {terminated: {reason: Error, message: "connect: host is down"}}}]}
    fine: ""
  - {with: [creating, unattached, mount error], Pod shop/db: {metadata: &young {creationTimestamp: "1970-01-01T00:59:50Z"}}, VolumeAttachment va: {metadata: *young}, fine: "still starting: it has waited only 10 seconds"}
  - {with: [creating, held on n2], Pod shop/old: {metadata: {deletionTimestamp: "1970-01-01T01:00:20Z"}}, fine: within its grace period}
  - {ask: *data, with: [growing], Pod shop/db: null, PersistentVolumeClaim shop/data: {status: {conditions: [{type: FileSystemResizePending}]}}, fine: when a pod mounts it}
  - {ask: *pv, with: [released, uninstalled], PersistentVolume pv: {spec: {persistentVolumeReclaimPolicy: Retain}}, fine: ""}
  - {ask: *copy, with: [snapshot, content], VolumeSnapshot shop/copy: *cut, fine: still completing}
  - {with: [no replica], StorageClass fast: null, fine: ""}
  - {ask: Pod csi/control-1, fine: has no claim}
  - {with: [creating, crashing plugin], Event shop/e: {involvedObject: {uid: db-uid}, reason: Pulling, message: Pulling image "large"}, fine: Pulling image}
  - with: [unscheduled, in zone a]
    Pod shop/db: {status: {conditions: [{type: PodScheduled, message: "1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity"}]}}
    fine: Insufficient cpu
  - with: [creating, mount error]
    Event shop/e: {lastTimestamp: "1970-01-01T00:51:00Z"}
    Event shop/later: {involvedObject: {uid: db-uid}, reason: FailedMount, message: 'failed for volume "conf" : configmap "conf" not found'}
    fine: configmap "conf" not found
  - {with: [unscheduled, pending], PersistentVolumeClaim shop/data: {metadata: *young}, fine: waited only 10 seconds}
