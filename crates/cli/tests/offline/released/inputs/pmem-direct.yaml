apiVersion: pmem-csi.intel.com/v1beta1
kind: PmemCSIDeployment
metadata: {name: direct.example.com}
spec:
  deviceMode: direct
  logLevel: 5
  logFormat: json
  nodeSelector: {storage: fast}
  labels: {team: storage}
