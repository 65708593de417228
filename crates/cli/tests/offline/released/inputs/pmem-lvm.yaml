apiVersion: pmem-csi.intel.com/v1beta1
kind: PmemCSIDeployment
metadata: {name: pmem-csi.intel.com}
spec: {}
