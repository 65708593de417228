# Facts about well-known drivers that their manifests do not show. Each entry was read in its source, and none was tried
# against the real driver.
#
# attaches:     whether the driver's own CSIDriver asks for attachments.
# startupTaint: the taint that its node plugin removes once it has registered.
# mountsDie:    when live mounts end with the node plugin's pod. Without this field, they outlive it.

- name: ebs.csi.aws.com
  attaches: true
  startupTaint: ebs.csi.aws.com/agent-not-ready
  source: kubernetes-sigs/aws-ebs-csi-driver, docs/install.md

- name: efs.csi.aws.com
  attaches: false
  startupTaint: efs.csi.aws.com/agent-not-ready
  mountsDie:
    when: withoutHostNetwork
    because: its mounts go through a proxy in the pod, and the next pod has another network
  source: kubernetes-sigs/aws-efs-csi-driver, docs/design.md and issue 1270

- name: fsx.csi.aws.com
  attaches: false
  startupTaint: fsx.csi.aws.com/agent-not-ready
  source: kubernetes-sigs/aws-fsx-csi-driver, docs/install.md

- name: s3.csi.aws.com
  attaches: false
  startupTaint: s3.csi.aws.com/agent-not-ready
  source: awslabs/mountpoint-s3-csi-driver, docs/INSTALL.md and docs/CONFIGURATION.md

- name: disk.csi.azure.com
  attaches: true
  startupTaint: disk.csi.azure.com/agent-not-ready
  source: kubernetes-sigs/azuredisk-csi-driver, pkg/azuredisk/azuredisk.go

- name: file.csi.azure.com
  attaches: false
  source: kubernetes-sigs/azurefile-csi-driver, deploy/

- name: blob.csi.azure.com
  attaches: false
  mountsDie:
    when: {withoutFlag: enable-blobfuse-proxy}
    because: without its proxy, blobfuse runs inside the pod
  source: kubernetes-sigs/blob-csi-driver, charts/README.md

- name: pd.csi.storage.gke.io
  attaches: true
  startupTaint: pd.csi.storage.gke.io/not-ready
  source: kubernetes-sigs/gcp-compute-persistent-disk-csi-driver, pkg/constants

- name: gcsfuse.csi.storage.gke.io
  attaches: false
  source: GoogleCloudPlatform/gcs-fuse-csi-driver, docs/known-issues.md

- name: rbd.csi.ceph.com
  attaches: true
  source: ceph/ceph-csi, docs/design/proposals/rbd-volume-healer.md

- name: cephfs.csi.ceph.com
  attaches: false
  mountsDie:
    when: {withParameter: [mounter=fuse]}
    because: a class mounts with ceph-fuse, which runs inside the pod
  source: ceph/ceph-csi, docs/ceph-mount-corruption.md

- name: nfs.csi.k8s.io
  attaches: false
  mountsDie:
    when: withoutHostNetwork
    because: the kernel's connection to the server belongs to the pod's network
  source: kubernetes-csi/csi-driver-nfs, deploy/csi-nfs-node.yaml

- name: smb.csi.k8s.io
  attaches: false
  mountsDie:
    when: withoutHostNetwork
    because: the kernel's connection to the server belongs to the pod's network
  source: kubernetes-csi/csi-driver-smb, issues 130 and 549

- name: csi.juicefs.com
  attaches: false
  mountsDie:
    when: {withFlag: by-process}
    because: with --by-process, its clients run inside the pod
  source: juicedata/juicefs-csi-driver, docs/en/administration/upgrade-csi-driver.md

- name: seaweedfs-csi-driver
  attaches: true
  mountsDie:
    when: always
    because: its FUSE processes run inside the pod, or inside that of its mount service
  source: seaweedfs/seaweedfs-csi-driver, README.md

- name: ru.yandex.s3.csi
  attaches: false
  mountsDie:
    when: {withParameter: [mounter=s3fs, mounter=rclone, options=--no-systemd]}
    because: a class mounts with a FUSE process inside the pod, and not under systemd
  source: yandex-cloud/k8s-csi-s3, README.md

- name: driver.longhorn.io
  attaches: true
  source: longhorn/longhorn, issue 6525

- name: csi.vsphere.vmware.com
  attaches: true
  source: kubernetes-sigs/vsphere-csi-driver, manifests/vanilla

- name: cinder.csi.openstack.org
  attaches: true
  source: kubernetes/cloud-provider-openstack, manifests/

- name: topolvm.io
  attaches: false
  source: topolvm/topolvm, charts/
