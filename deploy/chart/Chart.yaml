# Written by `cargo xtask generate`. Do not edit.
apiVersion: v2
name: csikeeper
description: Installs, upgrades, repairs and removes any Kubernetes CSI driver
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [csi, storage, operator]
