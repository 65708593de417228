//! Which lists are merged, and by what key: the `patchStrategy` and `patchMergeKey` of the Kubernetes API types.

use crate::object::keys::{ADMISSION_GROUP, COORDINATION_GROUP, CRD_GROUP, RBAC_GROUP, STORAGE_GROUP};

/// What a patch is merged into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A container. Items keep their places and new ones come last, so that they can use `$(VAR)` of those before.
    Container,
    /// A pod spec, with lists ordered as for [`Shape::Container`].
    PodSpec,
    /// A whole object, from [`Shape::object`]. Lists are ordered as kubectl orders them, which puts new items first.
    Object(Fields),
}

/// The fields of a map that differ from the rule, which is to merge maps and replace lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields(&'static [(&'static str, Field)]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Map(Fields),
    /// A map that is replaced whole.
    Atomic,
    /// A list of scalars that is merged as a set.
    Set,
    List(Keyed),
}

/// A list of maps that is merged item by item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Keyed {
    pub(super) key: &'static str,
    /// A field, and its default, that tells apart items which may share a key.
    pub(super) second_key: Option<(&'static str, &'static str)>,
    /// A field without which an item can only be meant to change an existing one.
    pub(super) required: Option<&'static str>,
    /// What messages call an item.
    pub(super) noun: &'static str,
    pub(super) fields: Fields,
}

const BUILT_IN_GROUPS: &[&str] = &[
    "",
    ADMISSION_GROUP,
    CRD_GROUP,
    "apiregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    COORDINATION_GROUP,
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    RBAC_GROUP,
    "resource.k8s.io",
    "scheduling.k8s.io",
    STORAGE_GROUP,
];

const METADATA: (&str, Field) =
    ("metadata", map(&[("finalizers", Field::Set), ("ownerReferences", list("uid", "owner"))]));

const CONTAINER: Fields = Fields(&[
    ("env", list("name", "variable")),
    ("ports", ports("containerPort")),
    ("volumeDevices", list("devicePath", "device")),
    ("volumeMounts", list("mountPath", "mount")),
]);

const POD_SPEC: Fields = Fields(&[
    ("containers", containers("container")),
    ("ephemeralContainers", containers("ephemeral container")),
    ("hostAliases", list("ip", "host")),
    ("imagePullSecrets", list("name", "pull secret")),
    ("initContainers", containers("init container")),
    ("resourceClaims", list("name", "claim")),
    ("schedulingGates", list("name", "gate")),
    (
        "topologySpreadConstraints",
        Field::List(Keyed { second_key: Some(("whenUnsatisfiable", "")), ..keyed("topologyKey", "constraint") }),
    ),
    ("volumes", Field::List(Keyed { fields: VOLUME, ..keyed("name", "volume") })),
]);

const VOLUME: Fields = Fields(&[("ephemeral", map(&[("volumeClaimTemplate", map(&[METADATA]))]))]);
const POD: Fields = Fields(&[METADATA, ("spec", Field::Map(POD_SPEC))]);
const POD_TEMPLATE: Fields = Fields(&[METADATA, ("template", Field::Map(POD))]);
const WORKLOAD: Fields = Fields(&[METADATA, ("spec", map(&[("template", Field::Map(POD))]))]);
const CRON_JOB: Fields = Fields(&[METADATA, ("spec", map(&[("jobTemplate", Field::Map(WORKLOAD))]))]);
const SERVICE: Fields = Fields(&[METADATA, ("spec", map(&[("ports", ports("port"))]))]);
const SERVICE_ACCOUNT: Fields = Fields(&[METADATA, ("secrets", list("name", "secret"))]);
const DISRUPTION_BUDGET: Fields = Fields(&[METADATA, ("spec", map(&[("selector", Field::Atomic)]))]);
const CONDITIONS: (&str, Field) = ("matchConditions", list("name", "condition"));
const WEBHOOKS: Fields =
    Fields(&[METADATA, ("webhooks", Field::List(Keyed { fields: Fields(&[CONDITIONS]), ..keyed("name", "webhook") }))]);
const POLICY: Fields = Fields(&[METADATA, ("spec", map(&[CONDITIONS, ("variables", list("name", "variable"))]))]);
const OTHER: Fields = Fields(&[METADATA]);

impl Shape {
    /// The shape of a whole object. A custom kind has no merged lists, which makes its patch a JSON merge patch.
    pub(crate) fn object(group: &str, kind: &str) -> Self {
        Self::Object(match (group, kind) {
            ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet")
            | ("batch", "Job")
            | ("", "ReplicationController") => WORKLOAD,
            ("batch", "CronJob") => CRON_JOB,
            ("", "Pod") => POD,
            ("", "PodTemplate") => POD_TEMPLATE,
            ("", "Service") => SERVICE,
            ("", "ServiceAccount") => SERVICE_ACCOUNT,
            ("policy", "PodDisruptionBudget") => DISRUPTION_BUDGET,
            (ADMISSION_GROUP, "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration") => WEBHOOKS,
            (ADMISSION_GROUP, "ValidatingAdmissionPolicy") => POLICY,
            _ if BUILT_IN_GROUPS.contains(&group) => OTHER,
            _ => Fields::default(),
        })
    }

    pub(super) fn fields(self) -> Fields {
        match self {
            Self::Container => CONTAINER,
            Self::PodSpec => POD_SPEC,
            Self::Object(fields) => fields,
        }
    }
}

impl Fields {
    pub(super) fn get(self, name: &str) -> Option<Field> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, field)| *field)
    }
}

const fn map(fields: &'static [(&'static str, Field)]) -> Field {
    Field::Map(Fields(fields))
}

const fn keyed(key: &'static str, noun: &'static str) -> Keyed {
    Keyed { key, second_key: None, required: None, noun, fields: Fields(&[]) }
}

const fn list(key: &'static str, noun: &'static str) -> Field {
    Field::List(keyed(key, noun))
}

const fn ports(key: &'static str) -> Field {
    Field::List(Keyed { second_key: Some(("protocol", "TCP")), ..keyed(key, "port") })
}

const fn containers(noun: &'static str) -> Field {
    Field::List(Keyed { required: Some("image"), fields: CONTAINER, ..keyed("name", noun) })
}
