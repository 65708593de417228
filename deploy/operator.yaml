# Written by `cargo xtask generate`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csikeeper
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: csikeeper
  namespace: csikeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csikeeper
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: csikeeper
rules:
  - apiGroups:
      - csikeeper.io
    resources:
      - storagedrivers
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - csikeeper.io
    resources:
      - storagedrivers/status
    verbs:
      - patch
  - apiGroups:
      - csikeeper.io
    resources:
      - snapshotstacks
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - csikeeper.io
    resources:
      - snapshotstacks/status
    verbs:
      - patch
  - apiGroups:
      - csikeeper.io
    resources:
      - storageconfigs
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - csikeeper.io
    resources:
      - storageconfigs/status
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - nodes
      - persistentvolumes
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - events
    verbs:
      - list
      - watch
      - create
  - apiGroups:
      - storage.k8s.io
    resources:
      - csinodes
      - volumeattachments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - snapshot.storage.k8s.io
    resources:
      - volumesnapshotcontents
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - groupsnapshot.storage.k8s.io
    resources:
      - volumegroupsnapshotcontents
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - patch
      - delete
  - apiGroups:
      - apps
    resources:
      - controllerrevisions
    verbs:
      - list
  - apiGroups:
      - ""
    resources:
      - nodes
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - pods/eviction
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - pods/log
    verbs:
      - get
  - apiGroups:
      - csikeeper.io
    resources:
      - storageconfigs
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - config.openshift.io
    resources:
      - apiservers
      - featuregates
      - infrastructures
      - proxies
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - networking.k8s.io
    resources:
      - servicecidrs
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - get
      - list
      - watch
      - create
      - patch
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    verbs:
      - get
      - list
      - watch
      - create
      - patch
  - apiGroups:
      - ""
    resources:
      - configmaps
      - resourcequotas
      - secrets
      - serviceaccounts
      - services
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - apps
    resources:
      - daemonsets
      - deployments
      - statefulsets
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - autoscaling
    resources:
      - horizontalpodautoscalers
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - batch
    resources:
      - cronjobs
      - jobs
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - groupsnapshot.storage.k8s.io
    resources:
      - volumegroupsnapshotclasses
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - monitoring.coreos.com
    resources:
      - podmonitors
      - prometheusrules
      - servicemonitors
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - networking.k8s.io
    resources:
      - networkpolicies
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - policy
    resources:
      - poddisruptionbudgets
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterrolebindings
      - clusterroles
      - rolebindings
      - roles
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterroles
      - roles
    verbs:
      - bind
      - escalate
  - apiGroups:
      - scheduling.k8s.io
    resources:
      - priorityclasses
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - snapshot.storage.k8s.io
    resources:
      - volumesnapshotclasses
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - storage.k8s.io
    resources:
      - csidrivers
      - storageclasses
      - volumeattributesclasses
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - cert-manager.io
    resources:
      - certificates
      - issuers
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions/status
    verbs:
      - patch
  - apiGroups:
      - groupsnapshot.storage.k8s.io
    resources:
      - volumegroupsnapshotcontents
      - volumegroupsnapshots
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - snapshot.storage.k8s.io
    resources:
      - volumesnapshotcontents
      - volumesnapshots
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - snapshot.storage.k8s.io
    resources:
      - volumesnapshotcontents
    verbs:
      - create
  - apiGroups:
      - config.openshift.io
    resources:
      - clusteroperators
    verbs:
      - get
      - list
      - watch
      - create
      - patch
  - apiGroups:
      - config.openshift.io
    resources:
      - clusteroperators/status
    verbs:
      - patch
  - apiGroups:
      - pmem-csi.intel.com
    resources:
      - pmemcsideployments
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - pmem-csi.intel.com
    resources:
      - pmemcsideployments/status
    verbs:
      - patch
  - apiGroups:
      - pmem-csi.intel.com
    resources:
      - pmemcsideployments/finalizers
    verbs:
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csikeeper
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: csikeeper
roleRef:
  kind: ClusterRole
  name: csikeeper
  apiGroup: rbac.authorization.k8s.io
subjects:
  - kind: ServiceAccount
    name: csikeeper
    namespace: csikeeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: csikeeper
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: csikeeper
  namespace: csikeeper
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
      - create
      - update
  - apiGroups:
      - ""
    resources:
      - persistentvolumeclaims
      - pods
    verbs:
      - list
      - watch
      - create
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: csikeeper
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: csikeeper
  namespace: csikeeper
roleRef:
  kind: Role
  name: csikeeper
  apiGroup: rbac.authorization.k8s.io
subjects:
  - kind: ServiceAccount
    name: csikeeper
    namespace: csikeeper
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: csikeeper
  namespace: csikeeper
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - operator: In
        scopeName: PriorityClass
        values:
          - system-cluster-critical
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csikeeper
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: csikeeper
  namespace: csikeeper
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: csikeeper
  template:
    metadata:
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: csikeeper
    spec:
      containers:
        - name: csikeeper
          args:
            - run
            - --listen=:8080
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: OPERATOR_LISTEN
              value: "[::]:8080"
          image: csikeeper:0.2.0
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 5
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: csikeeper
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: disk.csi.azure.com/agent-not-ready
          operator: Exists
        - key: ebs.csi.aws.com/agent-not-ready
          operator: Exists
        - key: efs.csi.aws.com/agent-not-ready
          operator: Exists
        - key: fsx.csi.aws.com/agent-not-ready
          operator: Exists
        - key: pd.csi.storage.gke.io/not-ready
          operator: Exists
        - key: s3.csi.aws.com/agent-not-ready
          operator: Exists
      volumes:
        - name: tmp
          emptyDir: {}
