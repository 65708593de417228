apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storagedrivers.csikeeper.io
spec:
  group: csikeeper.io
  names:
    kind: StorageDriver
    plural: storagedrivers
    shortNames:
      - sd
    singular: storagedriver
  scope: Cluster
  versions:
    - name: v1alpha1
      additionalPrinterColumns:
        - name: Phase
          jsonPath: ".status.phase"
          type: string
        - name: Ready
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
          type: string
        - name: Reason
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
          type: string
        - name: Nodes
          jsonPath: ".status.nodes.desired"
          type: integer
        - name: Registered
          jsonPath: ".status.nodes.registered"
          type: integer
        - name: Age
          jsonPath: ".metadata.creationTimestamp"
          type: date
        - name: Message
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
          priority: 1
          type: string
      schema:
        openAPIV3Schema:
          description: A CSI driver that csikeeper installs, repairs, upgrades and removes. Its name is the driver's name.
          properties:
            spec:
              description: The driver to run, and how to manage it.
              properties:
                adopt:
                  default: false
                  description: Take over existing objects of the same names, unless another StorageDriver owns them.
                  type: boolean
                chart:
                  description: |-
                    A Helm chart that the operator fetches and renders, for which it needs the image that holds Helm. Set this,
                    `manifests` or `plugin`.
                  nullable: true
                  properties:
                    name:
                      description: The chart's name.
                      minLength: 1
                      type: string
                    caRef:
                      description: The authority that signed the repository's certificate.
                      nullable: true
                      properties:
                        kind:
                          description: The kinds that pods take content from.
                          enum:
                            - Secret
                            - ConfigMap
                          nullable: true
                          type: string
                        name:
                          description: Its name.
                          type: string
                        key:
                          description: "Its key. Unset: ca.crt."
                          nullable: true
                          type: string
                      required:
                        - name
                      type: object
                    digest:
                      description: |-
                        The SHA-256 of the chart's archive, as `sha256:HEX`. Unset: the first one seen for this version is kept and
                        checked.
                      nullable: true
                      pattern: "^sha256:[0-9a-f]{64}$"
                      type: string
                    exclude:
                      description: Further objects to leave out, as `KIND/NAME`.
                      items:
                        type: string
                      type: array
                    keep:
                      description: Objects to keep although they would be left out, as `KIND/NAME`.
                      items:
                        type: string
                      type: array
                    plainHTTP:
                      description: Whether to reach an `oci://` registry without TLS.
                      type: boolean
                    releaseName:
                      description: "The release's name, from which charts derive the names of their objects. Unset: the chart's name."
                      nullable: true
                      type: string
                    repository:
                      description: An `https://`, `http://` or `oci://` address, without the chart's name and without a password.
                      minLength: 1
                      type: string
                    secretRef:
                      description: "The repository's login: a Secret with the keys `username` and `password`, or a pull secret."
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                        - name
                      type: object
                    values:
                      description: Values for the chart, merged over those of `valuesFrom`. Put passwords there, and not here.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    valuesFrom:
                      description: Files of values, merged in order.
                      items:
                        description: A file of values in a Secret or ConfigMap.
                        properties:
                          kind:
                            description: Secret or ConfigMap.
                            enum:
                              - Secret
                              - ConfigMap
                            type: string
                          name:
                            description: Its name.
                            type: string
                          key:
                            description: "Its key. Unset: values.yaml."
                            nullable: true
                            type: string
                        required:
                          - kind
                          - name
                        type: object
                      type: array
                    version:
                      description: Its exact version. A range is refused.
                      minLength: 1
                      type: string
                  required:
                    - name
                    - repository
                    - version
                  type: object
                cloudConfig:
                  description: Mount the cloud provider's configuration, on a cluster that has one.
                  nullable: true
                  properties:
                    containers:
                      description: "The containers that get it, in whichever workload they are. Unset: the main container of each."
                      items:
                        type: string
                      type: array
                    mountPath:
                      default: /etc/cloud
                      description: The folder that gets its files. It takes the place of another mount there.
                      pattern: "^/[^:]+$"
                      type: string
                  type: object
                deletionPolicy:
                  default: Delete
                  description: |-
                    What deleting this resource does. Delete: remove the driver. Orphan: leave it running. It can be changed while
                    the resource is terminating.
                  enum:
                    - Delete
                    - Orphan
                  type: string
                extraManifests:
                  description: Your own objects, managed with the driver. A new import leaves them alone. Secrets are refused.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                  x-kubernetes-list-type: atomic
                ignoreClusterSettings:
                  description: |-
                    The cluster's settings that this driver does not get: `KubeletDir`, `ImageMirrors`, `ImagePullSecrets`, `Proxy`,
                    `TrustedCA` or `Topology`.
                  items:
                    description: A setting of the cluster that a resource can opt out of.
                    enum:
                      - KubeletDir
                      - ImageMirrors
                      - ImagePullSecrets
                      - Proxy
                      - TrustedCA
                      - Topology
                    type: string
                  type: array
                importedFrom:
                  description: Where `manifests` came from. `csikeeper import --into` reads it, and the operator does not.
                  nullable: true
                  properties:
                    apiVersions:
                      description: The values of `--api-versions`.
                      items:
                        type: string
                      type: array
                    caFile:
                      description: The value of `--ca-file`.
                      nullable: true
                      type: string
                    chart:
                      description: "The chart: a name in `repository`, an `oci://` address, or the path of a folder or an archive."
                      nullable: true
                      type: string
                    digest:
                      description: The SHA-256 of that version's archive.
                      nullable: true
                      type: string
                    exclude:
                      description: The values of `--exclude`.
                      items:
                        type: string
                      type: array
                    keep:
                      description: The values of `--keep`.
                      items:
                        type: string
                      type: array
                    kubeVersion:
                      description: The value of `--kube-version`.
                      nullable: true
                      type: string
                    needsWithheld:
                      description: Whether the manifests cannot be made without the withheld values.
                      type: boolean
                    offline:
                      description: Whether `--offline` was given.
                      type: boolean
                    plainHTTP:
                      description: Whether `--plain-http` was given.
                      type: boolean
                    releaseName:
                      description: The release's name.
                      nullable: true
                      type: string
                    repository:
                      description: The repository's address.
                      nullable: true
                      type: string
                    username:
                      description: The value of `--username`.
                      nullable: true
                      type: string
                    values:
                      description: The values, with `(withheld)` in the place of each password.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: The chart's version.
                      nullable: true
                      type: string
                  type: object
                logLevel:
                  description: How much a program logs.
                  enum:
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                  nullable: true
                  type: string
                managementState:
                  default: Managed
                  description: "Managed: keep the driver as specified. Unmanaged: touch nothing. Removed: uninstall it and keep this resource."
                  enum:
                    - Managed
                    - Unmanaged
                    - Removed
                  type: string
                namespace:
                  description: "The namespace for objects that name none. Unset: the operator's, fixed at the first pass. It cannot be changed."
                  maxLength: 63
                  nullable: true
                  pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
                  type: string
                  x-kubernetes-validations:
                    - message: namespace cannot be changed
                      rule: self == oldSelf
                patches:
                  description: Changes to any of the objects, as in kustomize. They are applied in order, after everything else.
                  items:
                    description: A change to one or more of the rendered objects.
                    properties:
                      patch:
                        description: |-
                          YAML or JSON text. A map is a strategic merge patch, and `$patch: delete` at its top drops the object. A list
                          is a JSON patch (RFC 6902).
                        type: string
                      target:
                        description: |-
                          The objects to change: those that match every field given. Unset: the object that the patch names with its own
                          kind and metadata.name. Matching nothing is an error.
                        properties:
                          kind:
                            description: The kind, such as DaemonSet.
                            nullable: true
                            type: string
                          name:
                            description: The exact name.
                            nullable: true
                            type: string
                          group:
                            description: The API group, such as `apps`; the empty string is the core group.
                            nullable: true
                            type: string
                          labelSelector:
                            description: "A selector on the object's own labels, as for `kubectl get -l`: `app=nfs,tier in (node),!legacy`."
                            nullable: true
                            type: string
                          namespace:
                            description: The namespace.
                            nullable: true
                            type: string
                          version:
                            description: The API version within the group, such as `v1`.
                            nullable: true
                            type: string
                        type: object
                    required:
                      - patch
                    type: object
                  type: array
                plugin:
                  description: |-
                    What the driver is, from which its CSIDriver, workloads and RBAC are generated. Set this, `manifests` or
                    `chart`.
                  nullable: true
                  properties:
                    capabilities:
                      description: |-
                        What the driver does besides mounting, which chooses the sidecars and their rights: Provision, Attach, Resize,
                        Snapshot, Capacity, HealthMonitor. With none, the driver is node-only and has no controller.
                      items:
                        description: Something that a driver does besides mounting.
                        enum:
                          - Provision
                          - Attach
                          - Resize
                          - Snapshot
                          - Capacity
                          - HealthMonitor
                        type: string
                      type: array
                    controller:
                      description: The controller, a Deployment. It exists if a capability needs it.
                      properties:
                        container:
                          description: Fields of a Container, merged into the driver's as a strategic merge patch. It is not privileged by default.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        healthPort:
                          description: "The port of the driver's health check. Unset: one from 20000 to 29599 that follows from the driver's name."
                          format: int32
                          maximum: 65534.0
                          minimum: 1024.0
                          nullable: true
                          type: integer
                        hostMounts:
                          description: "Host directories for the driver's container: Dev, Sys and Pods, which make it privileged, and Modules and Udev."
                          items:
                            description: A directory of the host, mounted at the same path in the driver's container.
                            enum:
                              - Dev
                              - Sys
                              - Modules
                              - Udev
                              - Pods
                            type: string
                          type: array
                        namespaceRules:
                          description: Further rights in the driver's namespace only.
                          items:
                            description: PolicyRule holds information that describes a policy rule, but does not contain information about who the rule applies to or which namespace the rule applies to.
                            properties:
                              apiGroups:
                                description: APIGroups is the name of the APIGroup that contains the resources.  If multiple API groups are specified, any action requested against one of the enumerated resources in any API group will be allowed. "" represents the core API group and "*" represents all API groups.
                                items:
                                  type: string
                                type: array
                              nonResourceURLs:
                                description: NonResourceURLs is a set of partial urls that a user should have access to.  *s are allowed, but only as the full, final step in the path Since non-resource URLs are not namespaced, this field is only applicable for ClusterRoles referenced from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods" or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                items:
                                  type: string
                                type: array
                              resourceNames:
                                description: ResourceNames is an optional white list of names that the rule applies to.  An empty set means that everything is allowed.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: Resources is a list of resources this rule applies to. '*' represents all resources.
                                items:
                                  type: string
                                type: array
                              verbs:
                                description: Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this rule. '*' represents all verbs.
                                items:
                                  type: string
                                type: array
                            required:
                              - verbs
                            type: object
                          type: array
                        pod:
                          description: Fields of a PodSpec, merged into the generated one as a strategic merge patch.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        replicas:
                          description: |-
                            How many pods. Unset: 2, or 1 on a cluster of one node or if two cannot share a node (host network, host ports,
                            required anti-affinity).
                          format: int32
                          maximum: 65535.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        rules:
                          description: Further rights in the whole cluster. None to Secrets is granted by default.
                          items:
                            description: PolicyRule holds information that describes a policy rule, but does not contain information about who the rule applies to or which namespace the rule applies to.
                            properties:
                              apiGroups:
                                description: APIGroups is the name of the APIGroup that contains the resources.  If multiple API groups are specified, any action requested against one of the enumerated resources in any API group will be allowed. "" represents the core API group and "*" represents all API groups.
                                items:
                                  type: string
                                type: array
                              nonResourceURLs:
                                description: NonResourceURLs is a set of partial urls that a user should have access to.  *s are allowed, but only as the full, final step in the path Since non-resource URLs are not namespaced, this field is only applicable for ClusterRoles referenced from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods" or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                items:
                                  type: string
                                type: array
                              resourceNames:
                                description: ResourceNames is an optional white list of names that the rule applies to.  An empty set means that everything is allowed.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: Resources is a list of resources this rule applies to. '*' represents all resources.
                                items:
                                  type: string
                                type: array
                              verbs:
                                description: Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this rule. '*' represents all verbs.
                                items:
                                  type: string
                                type: array
                            required:
                              - verbs
                            type: object
                          type: array
                      type: object
                    csiDriver:
                      description: Fields of the CSIDriver's spec. `attachRequired` and `storageCapacity` follow from the capabilities.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    fsType:
                      description: |-
                        The file system of a volume whose class names none, such as ext4. Set it for a driver of block devices: the kubelet
                        does not give a volume with no type to a pod's `fsGroup`, so only root could write there.
                      minLength: 1
                      nullable: true
                      type: string
                    image:
                      description: The driver's image. `self` is the operator's own, for a build that holds both.
                      minLength: 1
                      type: string
                    node:
                      description: The node plugin, a DaemonSet.
                      properties:
                        container:
                          description: Fields of a Container, merged into the driver's as a strategic merge patch. It is privileged by default.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        healthPort:
                          description: |-
                            The port of the driver's health check; the registrar's is the next. Unset: one from 20000 to 29599 that follows
                            from the driver's name.
                          format: int32
                          maximum: 65534.0
                          minimum: 1024.0
                          nullable: true
                          type: integer
                        hostMounts:
                          description: "Host directories for the driver's container, besides the kubelet's: Dev, Sys, Modules, Udev."
                          items:
                            description: A directory of the host, mounted at the same path in the driver's container.
                            enum:
                              - Dev
                              - Sys
                              - Modules
                              - Udev
                              - Pods
                            type: string
                          type: array
                        namespaceRules:
                          description: Further rights in the driver's namespace only.
                          items:
                            description: PolicyRule holds information that describes a policy rule, but does not contain information about who the rule applies to or which namespace the rule applies to.
                            properties:
                              apiGroups:
                                description: APIGroups is the name of the APIGroup that contains the resources.  If multiple API groups are specified, any action requested against one of the enumerated resources in any API group will be allowed. "" represents the core API group and "*" represents all API groups.
                                items:
                                  type: string
                                type: array
                              nonResourceURLs:
                                description: NonResourceURLs is a set of partial urls that a user should have access to.  *s are allowed, but only as the full, final step in the path Since non-resource URLs are not namespaced, this field is only applicable for ClusterRoles referenced from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods" or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                items:
                                  type: string
                                type: array
                              resourceNames:
                                description: ResourceNames is an optional white list of names that the rule applies to.  An empty set means that everything is allowed.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: Resources is a list of resources this rule applies to. '*' represents all resources.
                                items:
                                  type: string
                                type: array
                              verbs:
                                description: Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this rule. '*' represents all verbs.
                                items:
                                  type: string
                                type: array
                            required:
                              - verbs
                            type: object
                          type: array
                        pod:
                          description: Fields of a PodSpec, merged into the generated one as a strategic merge patch.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        rules:
                          description: Further rights in the whole cluster. None to Secrets is granted by default.
                          items:
                            description: PolicyRule holds information that describes a policy rule, but does not contain information about who the rule applies to or which namespace the rule applies to.
                            properties:
                              apiGroups:
                                description: APIGroups is the name of the APIGroup that contains the resources.  If multiple API groups are specified, any action requested against one of the enumerated resources in any API group will be allowed. "" represents the core API group and "*" represents all API groups.
                                items:
                                  type: string
                                type: array
                              nonResourceURLs:
                                description: NonResourceURLs is a set of partial urls that a user should have access to.  *s are allowed, but only as the full, final step in the path Since non-resource URLs are not namespaced, this field is only applicable for ClusterRoles referenced from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods" or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                items:
                                  type: string
                                type: array
                              resourceNames:
                                description: ResourceNames is an optional white list of names that the rule applies to.  An empty set means that everything is allowed.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: Resources is a list of resources this rule applies to. '*' represents all resources.
                                items:
                                  type: string
                                type: array
                              verbs:
                                description: Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this rule. '*' represents all verbs.
                                items:
                                  type: string
                                type: array
                            required:
                              - verbs
                            type: object
                          type: array
                      type: object
                    provisioning:
                      description: |-
                        Central, the default: volumes are made by the controller. PerNode: the provisioner and the snapshotter run
                        beside each node plugin, for storage that is local to a node.
                      enum:
                        - Central
                        - PerNode
                      type: string
                    sidecars:
                      description: Changes to the containers that run beside the driver.
                      properties:
                        attacher:
                          description: csi-attacher, for Attach.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        healthMonitor:
                          description: csi-external-health-monitor-controller, for HealthMonitor.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        livenessProbe:
                          description: livenessprobe, in both workloads. Without it, the driver's container gets no probes.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        provisioner:
                          description: csi-provisioner, for Provision and Capacity.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        registrar:
                          description: node-driver-registrar, in the node plugin. Without it, the driver gets `/registration` to register itself.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        resizer:
                          description: csi-resizer, for Resize.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        snapshotter:
                          description: csi-snapshotter, for Snapshot.
                          properties:
                            args:
                              description: Further arguments. A flag replaces the generated flag of the same name.
                              items:
                                type: string
                              type: array
                            enabled:
                              description: |-
                                False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
                                capabilities need it.
                              nullable: true
                              type: boolean
                            image:
                              description: "Its image. Unset or empty: the upstream release that this version of csikeeper names."
                              type: string
                            resources:
                              description: Its requests and limits, in place of the default requests.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                      type: object
                  required:
                    - image
                  type: object
                probe:
                  description: "Try the driver with a real volume, on a schedule and on the canary node of each rollout. Unset: no probe."
                  nullable: true
                  properties:
                    intervalSeconds:
                      default: 3600
                      description: The time from the end of one probe to the next. A failed one is repeated sooner.
                      format: uint32
                      minimum: 1.0
                      type: integer
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: The labels of the nodes that the probe may run on. Set it if the driver does not run on every Linux node.
                      type: object
                    runAsUser:
                      description: "The user that writes to the volume, for a driver that ignores fsGroup. Unset: the image's, which is not root."
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    size:
                      default: 1Gi
                      description: The size of the volume, such as 1Gi.
                      pattern: "^[0-9]+(\\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$"
                      type: string
                    storageClass:
                      description: "The class to try. Unset: the driver's default class, or else its first by name."
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    timeoutSeconds:
                      default: 180
                      description: How long a probe may take up to reading back, and then how long deleting may take.
                      format: uint32
                      minimum: 1.0
                      type: integer
                    tolerations:
                      description: The tolerations of the probe's pod.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                restartOnChange:
                  description: Whether a workload restarts when a Secret or ConfigMap that its pods use changes. By default it does.
                  nullable: true
                  properties:
                    enabled:
                      default: true
                      description: Set it to false for a driver that reads its files again by itself.
                      type: boolean
                    ignore:
                      description: Secrets and ConfigMaps whose changes restart nothing.
                      items:
                        description: A Secret or ConfigMap in a workload's namespace.
                        properties:
                          kind:
                            description: Secret or ConfigMap.
                            enum:
                              - Secret
                              - ConfigMap
                            type: string
                          name:
                            description: Its name.
                            type: string
                        required:
                          - kind
                          - name
                        type: object
                      type: array
                  type: object
                rollout:
                  description: "How a change reaches the node plugin's pods. By default: one canary node, then batches, and back on failure."
                  nullable: true
                  properties:
                    canary:
                      description: Which node goes first.
                      nullable: true
                      properties:
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: Prefer a node with these labels. Otherwise it is a long-lived node with few volumes.
                          type: object
                      type: object
                    eviction:
                      description: How the strategy Evict empties a node.
                      nullable: true
                      properties:
                        skipPodSelector:
                          description: The pods that are never evicted, so that their node waits for them. An empty selector matches no pod.
                          properties:
                            matchExpressions:
                              description: The requirements that a pod's labels must meet.
                              items:
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: How the label relates to the values.
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    description: The values, for In and NotIn.
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: The labels that a pod must have.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                        timeoutSeconds:
                          description: How long a node may take to become empty. It is then opened, and tried again after as long. The default is 900.
                          format: uint32
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                    maxUnavailable:
                      description: The nodes in each batch after the canary, as a number or a percentage; at least one. The default is 10%.
                      nullable: true
                      x-kubernetes-int-or-string: true
                    onFailure:
                      description: What a failed rollout does.
                      enum:
                        - RollBack
                        - Pause
                      nullable: true
                      type: string
                    revisionHistoryLimit:
                      description: How many earlier revisions to keep for `csikeeper rollout undo`. The default is 5.
                      format: uint8
                      maximum: 255.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    settleSeconds:
                      description: How long a new pod must stay ready and registered, with no restart. The default is 10.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    strategy:
                      description: How node plugin pods are replaced.
                      enum:
                        - Staged
                        - WhenIdle
                        - Native
                        - Evict
                      nullable: true
                      type: string
                    timeoutSeconds:
                      description: How long the controller, and each batch, may take. The default is 300.
                      format: uint32
                      minimum: 1.0
                      nullable: true
                      type: integer
                    verifyMounts:
                      description: "With Staged: after a node's plugin is replaced, the mounts that were there must still answer."
                      type: boolean
                    windows:
                      description: "When a node's update may begin. Unset: at any time. A broken plugin and a rollback do not wait."
                      items:
                        description: A recurring span of time in which a node's update may begin.
                        properties:
                          days:
                            description: "The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Unset: every day."
                            items:
                              description: A day of the week.
                              enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                              type: string
                            type: array
                          end:
                            description: When it shuts. A time that is not after `start` is on the next day.
                            pattern: "^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$"
                            type: string
                          start:
                            description: When it opens, such as "22:00".
                            pattern: "^([01]?[0-9]|2[0-3]):[0-5][0-9]$"
                            type: string
                          timeZone:
                            description: A name from the IANA database, such as Europe/Berlin. The default is UTC.
                            nullable: true
                            type: string
                        required:
                          - end
                          - start
                        type: object
                      maxItems: 64
                      type: array
                  type: object
                startupTaint:
                  description: A taint that is removed from each node once the driver is registered there. The node plugin tolerates it.
                  nullable: true
                  properties:
                    key:
                      description: The taint's key. It is removed whatever its value and effect.
                      maxLength: 317
                      minLength: 1
                      type: string
                  required:
                    - key
                  type: object
                storageClasses:
                  description: StorageClasses whose provisioner is this driver.
                  items:
                    description: A StorageClass of the driver.
                    properties:
                      name:
                        description: The class's name.
                        type: string
                      allowVolumeExpansion:
                        description: "Whether claims may grow. Unset: they may for a plugin with Resize."
                        nullable: true
                        type: boolean
                      allowedTopologies:
                        description: "Where volumes may be made. Unset: anywhere."
                        items:
                          description: A topology selector term represents the result of label queries. A null or empty topology selector term matches no objects. The requirements of them are ANDed. It provides a subset of functionality as NodeSelectorTerm. This is an alpha feature and may change in the future.
                          properties:
                            matchLabelExpressions:
                              description: A list of topology selector requirements by labels.
                              items:
                                description: A topology selector requirement is a selector that matches given label. This is an alpha feature and may change in the future.
                                properties:
                                  key:
                                    description: The label key that the selector applies to.
                                    type: string
                                  values:
                                    description: An array of string values. One value must match the label to be selected. Each entry in Values is ORed.
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - values
                                type: object
                              type: array
                          type: object
                        type: array
                      annotations:
                        additionalProperties:
                          type: string
                        description: The class's annotations.
                        type: object
                      default:
                        description: Make it the cluster's default, if there is none. An admin's later edit of that flag on the class stands.
                        type: boolean
                      labels:
                        additionalProperties:
                          type: string
                        description: The class's labels.
                        type: object
                      mountOptions:
                        description: The options with which volumes are mounted.
                        items:
                          type: string
                        type: array
                      parameters:
                        additionalProperties:
                          type: string
                        description: What the driver is told when it makes a volume.
                        type: object
                      reclaimPolicy:
                        description: What becomes of stored data when the object that asked for it is deleted.
                        enum:
                          - Delete
                          - Retain
                        nullable: true
                        type: string
                      volumeBindingMode:
                        description: When a claim gets its volume.
                        enum:
                          - Immediate
                          - WaitForFirstConsumer
                        nullable: true
                        type: string
                    required:
                      - name
                    type: object
                  type: array
                tls:
                  description: Certificates for the driver's own connections, which the operator issues or checks, renews and rotates.
                  nullable: true
                  properties:
                    caLifetime:
                      description: How long the generated CA lasts, such as `43800h`, which is the default.
                      nullable: true
                      type: string
                    connections:
                      description: Mutual TLS connections that must work. Each is made in memory before any Secret is written.
                      items:
                        description: A connection in which both ends present a certificate.
                        properties:
                          client:
                            description: The identity that dials.
                            type: string
                          server:
                            description: The identity that listens.
                            type: string
                          serverName:
                            description: The name that the client expects of the server.
                            type: string
                        required:
                          - client
                          - server
                          - serverName
                        type: object
                      type: array
                    identities:
                      description: Each becomes a Secret of type `kubernetes.io/tls`, with `tls.crt`, `tls.key` and `ca.crt`.
                      items:
                        description: One party to TLS connections.
                        properties:
                          name:
                            description: What connections and messages call it.
                            type: string
                          dnsNames:
                            description: The DNS names or IP addresses to certify.
                            items:
                              type: string
                            type: array
                          fromSecret:
                            description: |-
                              A Secret of yours with a key to certify (`tls.key`), or with a key, a certificate and a CA to use (`tls.key`,
                              `tls.crt` and `ca.crt`).
                            nullable: true
                            properties:
                              name:
                                description: Its name.
                                type: string
                            required:
                              - name
                            type: object
                          secretName:
                            description: The Secret to keep it in, in the resource's namespace.
                            type: string
                        required:
                          - name
                          - secretName
                        type: object
                      type: array
                    leafLifetime:
                      description: How long an issued certificate lasts, such as `8760h`, which is the default.
                      nullable: true
                      type: string
                    propagationSeconds:
                      description: How long pods that are not restarted take to load a changed Secret. The default is 120.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                  required:
                    - identities
                  type: object
                volumeSnapshotClasses:
                  description: VolumeSnapshotClasses of this driver. The cluster must have the snapshot CRDs.
                  items:
                    description: A VolumeSnapshotClass of the driver.
                    properties:
                      name:
                        description: The class's name.
                        type: string
                      annotations:
                        additionalProperties:
                          type: string
                        description: The class's annotations.
                        type: object
                      default:
                        description: Make it the driver's default, if there is none. An admin's later edit of that flag on the class stands.
                        type: boolean
                      deletionPolicy:
                        default: Delete
                        description: "What becomes of a snapshot's data when the snapshot is deleted: Delete, the default, or Retain."
                        enum:
                          - Delete
                          - Retain
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: The class's labels.
                        type: object
                      parameters:
                        additionalProperties:
                          type: string
                        description: What the driver is told when it takes a snapshot.
                        type: object
                    required:
                      - name
                    type: object
                  type: array
                manifests:
                  description: |-
                    The vendor's objects, as `csikeeper import` writes them. Secrets are refused. Set this, `plugin` or
                    `chart`.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                  x-kubernetes-list-type: atomic
              type: object
              x-kubernetes-validations:
                - message: set exactly one of manifests, plugin and chart
                  rule: "[has(self.manifests) && size(self.manifests) > 0, has(self.plugin), has(self.chart)].exists_one(given, given)"
            status:
              default:
                observedGeneration: -1
              description: What the operator last saw and did.
              nullable: true
              properties:
                chart:
                  description: For `spec.chart`, the chart that the objects in effect come from. After a rollback that is the earlier one.
                  nullable: true
                  properties:
                    name:
                      description: Its name.
                      type: string
                    appVersion:
                      description: The version of the driver, as the chart gives it.
                      nullable: true
                      type: string
                    digest:
                      description: The SHA-256 of its archive.
                      type: string
                    leftOut:
                      description: The chart's objects that are not applied, such as hook Jobs. Its tests are not listed.
                      items:
                        type: string
                      type: array
                    version:
                      description: Its version.
                      type: string
                  required:
                    - digest
                    - name
                    - version
                  type: object
                components:
                  description: The conditions of each workload, of the certificates, of the probe, and of the other objects together.
                  items:
                    description: One part of a resource.
                    properties:
                      name:
                        description: The workload's name, `tls`, `probe`, or `objects` for the spec and everything that is applied from it.
                        type: string
                      conditions:
                        description: |-
                          Available, Progressing, Degraded and Healthy. Healthy turns false as soon as there is a fault; Degraded follows
                          at once if only a person can fix it, and otherwise after two minutes.
                        items:
                          properties:
                            lastTransitionTime:
                              description: When the status last changed.
                              format: date-time
                              type: string
                            message:
                              description: The object, the cause and the remedy, for people.
                              type: string
                            observedGeneration:
                              description: The generation of the spec that this describes.
                              format: int64
                              type: integer
                            reason:
                              description: The cause, as one word for programs.
                              type: string
                            type:
                              description: Which condition this is.
                              type: string
                            status:
                              description: Whether it holds.
                              enum:
                                - "True"
                                - "False"
                                - Unknown
                              type: string
                          required:
                            - lastTransitionTime
                            - message
                            - reason
                            - status
                            - type
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                          - type
                        x-kubernetes-list-type: map
                    required:
                      - conditions
                      - name
                    type: object
                  type: array
                conditions:
                  description: |-
                    Ready, Available, Progressing, Degraded and Upgradeable, and only while they are true: Stalled, when a
                    person must act, Paused, and `HelmRelease`, when `helm uninstall` would delete the objects.
                  items:
                    properties:
                      lastTransitionTime:
                        description: When the status last changed.
                        format: date-time
                        type: string
                      message:
                        description: The object, the cause and the remedy, for people.
                        type: string
                      observedGeneration:
                        description: The generation of the spec that this describes.
                        format: int64
                        type: integer
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      type:
                        description: Which condition this is.
                        type: string
                      status:
                        description: Whether it holds.
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        type: string
                    required:
                      - lastTransitionTime
                      - message
                      - reason
                      - status
                      - type
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                inventory:
                  description: Every object that the operator manages for this resource.
                  items:
                    description: One managed object.
                    properties:
                      apiVersion:
                        description: Its API group and version.
                        type: string
                      kind:
                        description: Its kind.
                        type: string
                      name:
                        description: Its name.
                        type: string
                      namespace:
                        description: Its namespace, unless it is cluster-scoped.
                        nullable: true
                        type: string
                    required:
                      - apiVersion
                      - kind
                      - name
                    type: object
                  type: array
                lastUpdated:
                  description: When the operator last changed an object or this status.
                  format: date-time
                  nullable: true
                  type: string
                nodes:
                  description: The node plugin, counted by node.
                  nullable: true
                  properties:
                    awaitingStartup:
                      description: With `startupTaint`, the nodes that still have that taint.
                      format: int64
                      nullable: true
                      type: integer
                    desired:
                      description: Nodes that should run the plugin.
                      format: int64
                      type: integer
                    problems:
                      description: At most ten nodes with a problem.
                      items:
                        description: A node on which the plugin does not work.
                        properties:
                          name:
                            description: The node's name.
                            type: string
                          message:
                            description: The cause and the remedy.
                            type: string
                          reason:
                            description: |-
                              `PodsFailing`, `Unschedulable`, `NotRegistered` or `VolumesInUse`; `NodeDown`, which counts against Ready only if
                              volumes are mounted there; or `NodeJoining` or `NodeTainted`, which never do.
                            type: string
                        required:
                          - message
                          - name
                          - reason
                        type: object
                      type: array
                    ready:
                      description: Nodes that are up and whose plugin pod is ready.
                      format: int64
                      type: integer
                    registered:
                      description: Ready nodes whose kubelet has registered the driver.
                      format: int64
                      type: integer
                    updated:
                      description: Nodes whose plugin pod has the current template.
                      format: int64
                      type: integer
                  required:
                    - desired
                    - ready
                    - registered
                    - updated
                  type: object
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes; -1 until the operator has seen the resource.
                  format: int64
                  type: integer
                phase:
                  description: A one-word summary of a resource.
                  enum:
                    - Initializing
                    - Running
                    - Updating
                    - Failed
                    - Removing
                    - Removed
                    - Unmanaged
                  nullable: true
                  type: string
                rollout:
                  description: Which revision has rolled out, and which is wanted.
                  nullable: true
                  properties:
                    canaryNode:
                      description: The node on which the change is being tried first.
                      nullable: true
                      type: string
                    closedNodes:
                      description: With the strategy Evict, how many nodes are closed to new pods.
                      format: int64
                      nullable: true
                      type: integer
                    currentRevision:
                      description: The last revision that rolled out everywhere.
                      nullable: true
                      type: string
                    failedLog:
                      description: The last lines of the log of the container that failed, with secrets masked. A rollback replaces its pod.
                      items:
                        type: string
                      type: array
                    failedNode:
                      description: The node on which the rollout failed.
                      nullable: true
                      type: string
                    history:
                      description: The revisions that have rolled out and are still stored, oldest first.
                      items:
                        description: A revision that has rolled out.
                        properties:
                          changes:
                            description: How it differs from the revision that it replaced. A long list is cut short.
                            items:
                              type: string
                            type: array
                          images:
                            description: Its images. A long list is cut short.
                            items:
                              type: string
                            type: array
                          revision:
                            description: A hash of its objects.
                            type: string
                          time:
                            description: When it last finished rolling out.
                            format: date-time
                            type: string
                          version:
                            description: The image tag or digest of its node plugin.
                            nullable: true
                            type: string
                        required:
                          - revision
                          - time
                        type: object
                      type: array
                    nextWindow:
                      description: While it waits for a window, when the next one opens.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: How far the target revision has come, or what it waits for.
                      enum:
                        - Progressing
                        - Complete
                        - RolledBack
                        - Paused
                        - WaitingForIdleNodes
                        - WaitingForWindow
                        - EvictionBlocked
                      type: string
                    targetRevision:
                      description: The last revision that passed validation.
                      type: string
                  required:
                    - state
                    - targetRevision
                  type: object
                versions:
                  description: The version of each workload once it has rolled out, and of the operator once all have.
                  items:
                    description: The version of one part.
                    properties:
                      name:
                        description: A component's name, or `operator`.
                        type: string
                      version:
                        description: The image tag or digest of the workload's main container, or the operator's version.
                        type: string
                    required:
                      - name
                      - version
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: StorageDriver
          type: object
          x-kubernetes-validations:
            - message: a CSI driver's name has at most 63 characters
              rule: self.metadata.name.size() <= 63
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: snapshotstacks.csikeeper.io
spec:
  group: csikeeper.io
  names:
    kind: SnapshotStack
    plural: snapshotstacks
    singular: snapshotstack
  scope: Cluster
  versions:
    - name: v1alpha1
      additionalPrinterColumns:
        - name: Phase
          jsonPath: ".status.phase"
          type: string
        - name: Ready
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
          type: string
        - name: Reason
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].reason"
          type: string
        - name: Age
          jsonPath: ".metadata.creationTimestamp"
          type: date
        - name: Message
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
          priority: 1
          type: string
      schema:
        openAPIV3Schema:
          description: The snapshot CRDs, controller and validation webhook that all CSI drivers share. Its name is `cluster`.
          properties:
            spec:
              description: The snapshot services to run, and how to manage them.
              properties:
                adopt:
                  default: false
                  description: |-
                    Take over existing objects of the same names, which upgrades older snapshot CRDs, and go on although another
                    snapshot controller is running.
                  type: boolean
                controller:
                  default: {}
                  description: The snapshot controller, which binds snapshots to their contents.
                  properties:
                    distributedSnapshotting:
                      description: |-
                        Whether it hands snapshots to snapshotters that run on each node, as those of `provisioning: PerNode` do. Unset:
                        whenever such a snapshotter runs in the cluster.
                      nullable: true
                      type: boolean
                    image:
                      description: "Its image. Unset or empty: the Kubernetes project's, of the release that the CRDs match."
                      nullable: true
                      type: string
                    replicas:
                      description: "How many pods to run, of which one leads. Unset: one on a single node, else two."
                      format: int32
                      minimum: 1.0
                      nullable: true
                      type: integer
                  type: object
                deletionPolicy:
                  default: Delete
                  description: |-
                    What deleting this resource does. Delete: remove the controller and the webhook. Orphan: leave them running.
                    The CRDs and all snapshots stay either way.
                  enum:
                    - Delete
                    - Orphan
                  type: string
                groupSnapshots:
                  default: false
                  description: Also serve snapshots of several volumes at one instant. Turning it off again leaves their CRDs and objects.
                  type: boolean
                ignoreClusterSettings:
                  description: The cluster's settings that the stack does not get, as for a StorageDriver.
                  items:
                    description: A setting of the cluster that a resource can opt out of.
                    enum:
                      - KubeletDir
                      - ImageMirrors
                      - ImagePullSecrets
                      - Proxy
                      - TrustedCA
                      - Topology
                    type: string
                  type: array
                logLevel:
                  description: How much a program logs.
                  enum:
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                  nullable: true
                  type: string
                managementState:
                  default: Managed
                  description: |-
                    Managed: keep the stack as specified. Unmanaged: touch nothing. Removed: uninstall all but the CRDs, and keep
                    this resource.
                  enum:
                    - Managed
                    - Unmanaged
                    - Removed
                  type: string
                namespace:
                  description: |-
                    Where the controller and the webhook run. Unset: the operator's namespace, fixed at the first pass. It cannot
                    be changed.
                  maxLength: 63
                  nullable: true
                  pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
                  type: string
                  x-kubernetes-validations:
                    - message: namespace cannot be changed
                      rule: self == oldSelf
                patches:
                  description: Changes to any of the objects, as in kustomize. They are applied in order, after everything else.
                  items:
                    description: A change to one or more of the rendered objects.
                    properties:
                      patch:
                        description: |-
                          YAML or JSON text. A map is a strategic merge patch, and `$patch: delete` at its top drops the object. A list
                          is a JSON patch (RFC 6902).
                        type: string
                      target:
                        description: |-
                          The objects to change: those that match every field given. Unset: the object that the patch names with its own
                          kind and metadata.name. Matching nothing is an error.
                        properties:
                          kind:
                            description: The kind, such as DaemonSet.
                            nullable: true
                            type: string
                          name:
                            description: The exact name.
                            nullable: true
                            type: string
                          group:
                            description: The API group, such as `apps`; the empty string is the core group.
                            nullable: true
                            type: string
                          labelSelector:
                            description: "A selector on the object's own labels, as for `kubectl get -l`: `app=nfs,tier in (node),!legacy`."
                            nullable: true
                            type: string
                          namespace:
                            description: The namespace.
                            nullable: true
                            type: string
                          version:
                            description: The API version within the group, such as `v1`.
                            nullable: true
                            type: string
                        type: object
                    required:
                      - patch
                    type: object
                  type: array
                webhook:
                  default:
                    certificateSource: Builtin
                    enabled: true
                    failurePolicy: Ignore
                  description: The webhook that refuses invalid snapshot objects.
                  properties:
                    caLifetime:
                      description: For Builtin, how long a CA is valid, such as `43800h`, which is the default.
                      nullable: true
                      type: string
                    certificateSource:
                      default: Builtin
                      description: "Who issues its certificate and keeps `caBundle`: Builtin, OpenShift (the service CA) or `CertManager`."
                      enum:
                        - Builtin
                        - OpenShift
                        - CertManager
                      type: string
                    enabled:
                      default: true
                      description: Whether to run it.
                      type: boolean
                    failurePolicy:
                      default: Ignore
                      description: "What becomes of a write while the webhook cannot be reached. Ignore: it passes unchecked. Fail: it is refused."
                      enum:
                        - Ignore
                        - Fail
                      type: string
                    image:
                      description: "A csikeeper image. Unset or empty: the operator's own."
                      nullable: true
                      type: string
                    leafLifetime:
                      description: For Builtin, how long the webhook's certificate is valid, such as `8760h`, which is the default.
                      nullable: true
                      type: string
                    port:
                      description: "The port of its pods, which the API server must be able to reach. Unset: 8443."
                      format: int32
                      maximum: 65535.0
                      minimum: 1024.0
                      nullable: true
                      type: integer
                    propagationSeconds:
                      description: |-
                        For Builtin, how long a changed Secret takes to reach the pods. Each step of a rotation waits this long. Unset:
                        120.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    replicas:
                      description: "How many pods to run. Unset: one on a single node, else two."
                      format: int32
                      minimum: 1.0
                      nullable: true
                      type: integer
                  type: object
              type: object
            status:
              default:
                observedGeneration: -1
              description: What the operator last saw and did.
              nullable: true
              properties:
                chart:
                  description: For `spec.chart`, the chart that the objects in effect come from. After a rollback that is the earlier one.
                  nullable: true
                  properties:
                    name:
                      description: Its name.
                      type: string
                    appVersion:
                      description: The version of the driver, as the chart gives it.
                      nullable: true
                      type: string
                    digest:
                      description: The SHA-256 of its archive.
                      type: string
                    leftOut:
                      description: The chart's objects that are not applied, such as hook Jobs. Its tests are not listed.
                      items:
                        type: string
                      type: array
                    version:
                      description: Its version.
                      type: string
                  required:
                    - digest
                    - name
                    - version
                  type: object
                components:
                  description: The conditions of each workload, of the certificates, of the probe, and of the other objects together.
                  items:
                    description: One part of a resource.
                    properties:
                      name:
                        description: The workload's name, `tls`, `probe`, or `objects` for the spec and everything that is applied from it.
                        type: string
                      conditions:
                        description: |-
                          Available, Progressing, Degraded and Healthy. Healthy turns false as soon as there is a fault; Degraded follows
                          at once if only a person can fix it, and otherwise after two minutes.
                        items:
                          properties:
                            lastTransitionTime:
                              description: When the status last changed.
                              format: date-time
                              type: string
                            message:
                              description: The object, the cause and the remedy, for people.
                              type: string
                            observedGeneration:
                              description: The generation of the spec that this describes.
                              format: int64
                              type: integer
                            reason:
                              description: The cause, as one word for programs.
                              type: string
                            type:
                              description: Which condition this is.
                              type: string
                            status:
                              description: Whether it holds.
                              enum:
                                - "True"
                                - "False"
                                - Unknown
                              type: string
                          required:
                            - lastTransitionTime
                            - message
                            - reason
                            - status
                            - type
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                          - type
                        x-kubernetes-list-type: map
                    required:
                      - conditions
                      - name
                    type: object
                  type: array
                conditions:
                  description: |-
                    Ready, Available, Progressing, Degraded and Upgradeable, and only while they are true: Stalled, when a
                    person must act, Paused, and `HelmRelease`, when `helm uninstall` would delete the objects.
                  items:
                    properties:
                      lastTransitionTime:
                        description: When the status last changed.
                        format: date-time
                        type: string
                      message:
                        description: The object, the cause and the remedy, for people.
                        type: string
                      observedGeneration:
                        description: The generation of the spec that this describes.
                        format: int64
                        type: integer
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      type:
                        description: Which condition this is.
                        type: string
                      status:
                        description: Whether it holds.
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        type: string
                    required:
                      - lastTransitionTime
                      - message
                      - reason
                      - status
                      - type
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                inventory:
                  description: Every object that the operator manages for this resource.
                  items:
                    description: One managed object.
                    properties:
                      apiVersion:
                        description: Its API group and version.
                        type: string
                      kind:
                        description: Its kind.
                        type: string
                      name:
                        description: Its name.
                        type: string
                      namespace:
                        description: Its namespace, unless it is cluster-scoped.
                        nullable: true
                        type: string
                    required:
                      - apiVersion
                      - kind
                      - name
                    type: object
                  type: array
                lastUpdated:
                  description: When the operator last changed an object or this status.
                  format: date-time
                  nullable: true
                  type: string
                nodes:
                  description: The node plugin, counted by node.
                  nullable: true
                  properties:
                    awaitingStartup:
                      description: With `startupTaint`, the nodes that still have that taint.
                      format: int64
                      nullable: true
                      type: integer
                    desired:
                      description: Nodes that should run the plugin.
                      format: int64
                      type: integer
                    problems:
                      description: At most ten nodes with a problem.
                      items:
                        description: A node on which the plugin does not work.
                        properties:
                          name:
                            description: The node's name.
                            type: string
                          message:
                            description: The cause and the remedy.
                            type: string
                          reason:
                            description: |-
                              `PodsFailing`, `Unschedulable`, `NotRegistered` or `VolumesInUse`; `NodeDown`, which counts against Ready only if
                              volumes are mounted there; or `NodeJoining` or `NodeTainted`, which never do.
                            type: string
                        required:
                          - message
                          - name
                          - reason
                        type: object
                      type: array
                    ready:
                      description: Nodes that are up and whose plugin pod is ready.
                      format: int64
                      type: integer
                    registered:
                      description: Ready nodes whose kubelet has registered the driver.
                      format: int64
                      type: integer
                    updated:
                      description: Nodes whose plugin pod has the current template.
                      format: int64
                      type: integer
                  required:
                    - desired
                    - ready
                    - registered
                    - updated
                  type: object
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes; -1 until the operator has seen the resource.
                  format: int64
                  type: integer
                phase:
                  description: A one-word summary of a resource.
                  enum:
                    - Initializing
                    - Running
                    - Updating
                    - Failed
                    - Removing
                    - Removed
                    - Unmanaged
                  nullable: true
                  type: string
                rollout:
                  description: Which revision has rolled out, and which is wanted.
                  nullable: true
                  properties:
                    canaryNode:
                      description: The node on which the change is being tried first.
                      nullable: true
                      type: string
                    closedNodes:
                      description: With the strategy Evict, how many nodes are closed to new pods.
                      format: int64
                      nullable: true
                      type: integer
                    currentRevision:
                      description: The last revision that rolled out everywhere.
                      nullable: true
                      type: string
                    failedLog:
                      description: The last lines of the log of the container that failed, with secrets masked. A rollback replaces its pod.
                      items:
                        type: string
                      type: array
                    failedNode:
                      description: The node on which the rollout failed.
                      nullable: true
                      type: string
                    history:
                      description: The revisions that have rolled out and are still stored, oldest first.
                      items:
                        description: A revision that has rolled out.
                        properties:
                          changes:
                            description: How it differs from the revision that it replaced. A long list is cut short.
                            items:
                              type: string
                            type: array
                          images:
                            description: Its images. A long list is cut short.
                            items:
                              type: string
                            type: array
                          revision:
                            description: A hash of its objects.
                            type: string
                          time:
                            description: When it last finished rolling out.
                            format: date-time
                            type: string
                          version:
                            description: The image tag or digest of its node plugin.
                            nullable: true
                            type: string
                        required:
                          - revision
                          - time
                        type: object
                      type: array
                    nextWindow:
                      description: While it waits for a window, when the next one opens.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: How far the target revision has come, or what it waits for.
                      enum:
                        - Progressing
                        - Complete
                        - RolledBack
                        - Paused
                        - WaitingForIdleNodes
                        - WaitingForWindow
                        - EvictionBlocked
                      type: string
                    targetRevision:
                      description: The last revision that passed validation.
                      type: string
                  required:
                    - state
                    - targetRevision
                  type: object
                versions:
                  description: The version of each workload once it has rolled out, and of the operator once all have.
                  items:
                    description: The version of one part.
                    properties:
                      name:
                        description: A component's name, or `operator`.
                        type: string
                      version:
                        description: The image tag or digest of the workload's main container, or the operator's version.
                        type: string
                    required:
                      - name
                      - version
                    type: object
                  type: array
              type: object
          required:
            - spec
          title: SnapshotStack
          type: object
          x-kubernetes-validations:
            - message: a cluster has one SnapshotStack; name it cluster
              rule: self.metadata.name == 'cluster'
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storageconfigs.csikeeper.io
spec:
  group: csikeeper.io
  names:
    kind: StorageConfig
    plural: storageconfigs
    singular: storageconfig
  scope: Cluster
  versions:
    - name: v1alpha1
      additionalPrinterColumns:
        - name: Ready
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].status"
          type: string
        - name: Upgradeable
          jsonPath: ".status.conditions[?(@.type==\"Upgradeable\")].status"
          type: string
        - name: Kubelet-Dir
          jsonPath: ".status.observedConfig.kubeletDir"
          type: string
        - name: Age
          jsonPath: ".metadata.creationTimestamp"
          type: date
        - name: Message
          jsonPath: ".status.conditions[?(@.type==\"Ready\")].message"
          priority: 1
          type: string
      schema:
        openAPIV3Schema:
          description: Settings of the cluster that csikeeper applies to every driver. It is optional, and named cluster. Deleting it keeps its settings in force; to clear them, apply an empty one.
          properties:
            spec:
              description: |-
                Settings for every driver. What is unset comes from OpenShift's configuration where that exists, then from
                detection.
              nullable: true
              properties:
                imageMirrors:
                  description: Where to pull images from instead. The longest source that matches an image is used.
                  items:
                    description: A registry, or a part of one, and its mirror.
                    properties:
                      mirror:
                        description: What takes the place of that start.
                        minLength: 1
                        type: string
                      source:
                        description: "How the images' full names start: a registry, with or without a path. Short names are below docker.io."
                        minLength: 1
                        type: string
                    required:
                      - mirror
                      - source
                    type: object
                  type: array
                imagePullSecrets:
                  description: Pull secrets for every pod. One in the operator's namespace is copied to each driver's, unless that has its own.
                  items:
                    description: A Secret with a registry's credentials.
                    properties:
                      name:
                        description: Its name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                      - name
                    type: object
                  type: array
                kubeletDir:
                  description: "The kubelet's `--root-dir`, which replaces /var/lib/kubelet in every Linux pod. Unset: recognised from the nodes."
                  maxLength: 255
                  nullable: true
                  pattern: "^((/[-A-Za-z0-9_.@+]+)+/?)?$"
                  type: string
                operatorLogLevel:
                  description: How much a program logs.
                  enum:
                    - Normal
                    - Debug
                    - Trace
                    - TraceAll
                  nullable: true
                  type: string
                proxy:
                  description: The proxy for every container. One whose URLs are empty means no proxy, whatever OpenShift says.
                  nullable: true
                  properties:
                    httpProxy:
                      description: The proxy's URL for plain requests. A password in it can be read by whoever can read a driver's pods.
                      type: string
                    httpsProxy:
                      description: The proxy's URL for TLS requests.
                      type: string
                    noProxy:
                      description: Hosts, domains and ranges to reach directly, with commas between. The cluster's own are added.
                      type: string
                  type: object
                tlsProfile:
                  description: "The TLS versions and ciphers that servers accept. Unset: OpenShift's, else Intermediate."
                  nullable: true
                  properties:
                    custom:
                      description: The versions and ciphers of a Custom profile.
                      nullable: true
                      properties:
                        ciphers:
                          description: Cipher suites, by their OpenSSL or IANA names. Those that Go does not implement are dropped.
                          items:
                            type: string
                          type: array
                        minTLSVersion:
                          description: "The oldest version to accept. Unset: `VersionTLS12`."
                          nullable: true
                          pattern: "^VersionTLS1[0-3]$"
                          type: string
                      type: object
                    type:
                      default: Intermediate
                      description: "Old: from TLS 1.0. Intermediate: from TLS 1.2. Modern: TLS 1.3. Custom: as `custom` says."
                      enum:
                        - Old
                        - Intermediate
                        - Modern
                        - Custom
                      type: string
                  type: object
                  x-kubernetes-validations:
                    - message: set custom exactly when type is Custom
                      rule: "(has(self.type) && self.type == 'Custom') == has(self.custom)"
                trustedCA:
                  description: Certificate authorities for every Linux container to trust, beside those of its image.
                  nullable: true
                  properties:
                    name:
                      description: The ConfigMap, in the operator's namespace.
                      maxLength: 253
                      minLength: 1
                      type: string
                    key:
                      description: "Its key. Unset: ca-bundle.crt."
                      nullable: true
                      type: string
                  required:
                    - name
                  type: object
              type: object
            status:
              default:
                observedGeneration: -1
              description: What the operator has observed of the cluster.
              nullable: true
              properties:
                conditions:
                  description: |-
                    Ready and Degraded say whether every setting could be observed. Upgradeable is false while in-tree volumes
                    lack their CSI driver.
                  items:
                    properties:
                      lastTransitionTime:
                        description: When the status last changed.
                        format: date-time
                        type: string
                      message:
                        description: The object, the cause and the remedy, for people.
                        type: string
                      observedGeneration:
                        description: The generation of the spec that this describes.
                        format: int64
                        type: integer
                      reason:
                        description: The cause, as one word for programs.
                        type: string
                      type:
                        description: Which condition this is.
                        type: string
                      status:
                        description: Whether it holds.
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        type: string
                    required:
                      - lastTransitionTime
                      - message
                      - reason
                      - status
                      - type
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                observedConfig:
                  description: The settings in force, without passwords and the content of files.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                observedGeneration:
                  description: The generation of the spec that this status describes; -1 until the operator has seen the resource.
                  format: int64
                  nullable: true
                  type: integer
              type: object
          title: StorageConfig
          type: object
          x-kubernetes-validations:
            - message: the one StorageConfig is named cluster
              rule: self.metadata.name == 'cluster'
      served: true
      storage: true
      subresources:
        status: {}
