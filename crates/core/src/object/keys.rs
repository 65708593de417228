//! The labels, annotations, API groups and other fixed names that more than one layer uses.

/// As a label, the owner's name, for selectors. As an annotation, `Kind/name`, which decides.
pub const OWNER_KEY: &str = "csikeeper.io/owner";

/// The API group of that kind. It is absent for csikeeper's own kinds, and on objects that the first release has marked.
pub const OWNER_GROUP: &str = "csikeeper.io/owner-group";

/// On the CRD of a vendor's kind: the name of the operator that manages it. The commands find the kind by it.
pub const OPERATOR_LABEL: &str = "csikeeper.io/operator";

/// The variable in which an operator's Deployment names the address that its probes use.
pub const LISTEN_VARIABLE: &str = "OPERATOR_LISTEN";

/// On an object that is created once, and is the user's from then on.
pub(crate) const CREATE_ONLY: &str = "csikeeper.io/create-only";

/// The annotation in which `kubectl apply` keeps a copy of the whole object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The field manager of every write of the operator.
pub const MANAGER: &str = "csikeeper";

/// The version of the stored formats. A field can be added without raising it, since unknown ones are kept.
pub const FORMAT: u32 = 1;

/// The component that stands for the spec, and for applying what it gives.
pub const OBJECTS: &str = "objects";

/// The tool that an object was taken from. While the object has it, it keeps that tool's annotations.
pub(crate) const ADOPTED_FROM: &str = "csikeeper.io/adopted-from";

/// The CRDs and workloads of earlier waves that an object waits for, as `Kind/name,...`.
pub(crate) const AFTER: &str = "csikeeper.io/after";

/// On a CRD that other programs install too: the release that it comes from.
pub(crate) const RELEASE: &str = "csikeeper.io/release";

/// On a DaemonSet behind the gate: its own `updateStrategy`, as JSON.
pub(crate) const OWN_STRATEGY: &str = "csikeeper.io/update-strategy";

/// On a Deployment that cannot surge: the `maxUnavailable` that it has until its rollout ends.
pub(crate) const MAKES_ROOM: &str = "csikeeper.io/makes-room";
/// On an object that is to outlast its release, with the value `keep`.
pub(crate) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// On a webhook configuration: the identity whose trust bundle goes into each `caBundle`.
pub(crate) const INJECT_CA: &str = "csikeeper.io/inject-ca";

/// The annotations that ask another program to write `caBundle`.
pub(crate) const INJECTORS: &[&str] = &[
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

/// On a Job: the digest of the template that it would have with no cluster setting.
pub(crate) const PLAIN_TEMPLATE: &str = "csikeeper.io/template-digest";

/// The label that gives a namespace's Pod Security level.
pub(crate) const ENFORCED_LEVEL: &str = "pod-security.kubernetes.io/enforce";

pub const STORAGE_GROUP: &str = "storage.k8s.io";

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

pub(crate) const CRD_GROUP: &str = "apiextensions.k8s.io";

pub(crate) const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

pub(crate) const COORDINATION_GROUP: &str = "coordination.k8s.io";

pub(crate) const OWN_GROUP: &str = "csikeeper.io";

pub const SNAPSHOT_GROUP: &str = "snapshot.storage.k8s.io";

pub const GROUP_SNAPSHOT_GROUP: &str = "groupsnapshot.storage.k8s.io";

/// What `kubectl rollout restart` puts into a pod template.
pub(crate) const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// How Argo CD marks what it manages.
pub(crate) const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";
pub(crate) const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";

/// As a node's label and taint: the resource that has closed the node to evict its pods.
pub const EVICTING: &str = "csikeeper.io/evicting";

/// On a node plugin's DaemonSet: `KEY=DRIVER`, for the taint that is removed once that driver has registered.
pub(crate) const STARTUP_TAINT: &str = "csikeeper.io/startup-taint";
