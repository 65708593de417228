//! A pod that has a node, and whose volumes are not all mounted.

use serde_json::Value;

use super::super::facts::broken_mount;
use super::super::problem::kubectl;
use super::super::quotation::{Warning, Witness, warnings};
use super::super::walk::{Step, Stop, Walk, if_seen, unless_unseen};
use super::refusal::{self, Speaker};
use super::{Cause, Problem, attaching, binding, claims, driver, has, node, pods, secrets, text};
use crate::model::kind::{CSI_DRIVER, NODE, PERSISTENT_VOLUME_CLAIM, VOLUME_ATTACHMENT};
use crate::model::storage::claims_of;
use crate::object::names::first_of;
use crate::{Object, ObjectId};

/// Volumes that fail side by side are reported within this time of each other.
const RETRY_SECONDS: i64 = 310;

/// One volume of a pod.
pub(super) struct Mount {
    /// What the kubelet calls it: the name of the PersistentVolume, or of an inline volume in the pod.
    pub(super) name: String,
    /// `None` if it is no CSI driver's, or the volume cannot be read.
    pub(super) driver: Option<String>,
    pub(super) claim: Option<Object>,
    pub(super) volume: Option<Object>,
    /// The Secrets that the kubelet gives to the node plugin.
    pub(super) secrets: Vec<ObjectId>,
}

impl Mount {
    /// The mounts of these claims of a pod, and of its inline volumes.
    pub(super) fn all(walk: &Walk<'_>, pod: &Object, claims: Vec<Object>) -> Step<Vec<Self>> {
        let mut mounts = Vec::new();
        for claim in claims {
            let volume = if_seen(claims::volume_of(walk, &claim))?.flatten();
            let fields = ["nodeStageSecretRef", "nodePublishSecretRef"].into_iter();
            mounts.push(Self {
                name: text(&claim, "/spec/volumeName").to_owned(),
                driver: volume.as_ref().and_then(driver::of_volume).map(Into::into),
                secrets: fields.filter_map(|field| secrets::of_volume(volume.as_ref()?, field)).collect(),
                claim: Some(claim),
                volume,
            });
        }
        let inline = |volume: &Value| {
            Some(Self {
                name: volume["name"].as_str()?.to_owned(),
                driver: Some(volume["csi"]["driver"].as_str()?.to_owned()),
                secrets: secrets::named_by(&volume["csi"]["nodePublishSecretRef"], pod.namespace())
                    .into_iter()
                    .collect(),
                claim: None,
                volume: None,
            })
        };
        mounts.extend(pod.items("/spec/volumes").iter().filter_map(inline));
        Ok(mounts)
    }

    /// The mounts of a pod that has had its volumes, as far as they can still be seen.
    pub(super) fn of_started(walk: &Walk<'_>, pod: &Object) -> Step<Vec<Self>> {
        let mut claims = Vec::new();
        for name in claims_of(pod.json()) {
            claims.extend(if_seen(walk.facts.get(&PERSISTENT_VOLUME_CLAIM, pod.namespace(), &name))?.flatten());
        }
        Self::all(walk, pod, claims)
    }

    /// What names its driver.
    pub(super) fn origin(&self, pod: &Object) -> ObjectId {
        self.volume.as_ref().unwrap_or(pod).id()
    }

    /// The words by which a driver's log tells of it.
    pub(super) fn words(&self) -> [&str; 2] {
        [&self.name, self.volume.as_ref().map_or("", |volume| text(volume, "/spec/csi/volumeHandle"))]
    }

    fn is_named_in(&self, warning: &Warning) -> bool {
        warning.message.contains(&format!("volume \"{}\"", self.name))
    }
}

pub(super) fn explain(walk: &mut Walk<'_>, pod: &Object, node: &str) -> Step {
    unless_unseen(node::is_up(walk, node))?;
    let claims = claims::of_pod(walk, pod)?;
    if let Some(claim) = claims.iter().find(|claim| !claims::is_bound(claim)) {
        return binding::explain(walk, claim);
    }
    // The pod's status does not change while its first image is pulled, which comes after the mounts.
    if let Some(pull) = if_seen(walk.facts.pulls_for(pod))?.into_iter().flatten().next() {
        return pods::not_storage(pod, text(&pull, "/message"));
    }
    let mut said = if_seen(warnings(walk.facts, pod))?.unwrap_or_default();
    // The kubelet makes the sandbox only once every volume is mounted.
    if let Some(warning) =
        said.first().filter(|it| ["FailedCreatePodSandBox", "NetworkNotReady"].contains(&&*it.reason))
    {
        return pods::not_storage(pod, &warning.message);
    }
    let mounts = Mount::all(walk, pod, claims)?;
    for mount in &mounts {
        by_fields(walk, pod, node, mount)?;
    }
    // No mount is tried before its attachment, so a warning about one is from an earlier time.
    if walk.last_stuck().is_some_and(|link| VOLUME_ATTACHMENT.is_of(&link.object)) {
        return Err(Stop::Unseen);
    }
    let is_of_another = |it: &&Warning| {
        it.reason == "FailedMount"
            && it.message.contains("for volume \"")
            && !mounts.iter().any(|mount| mount.is_named_in(it))
    };
    if let Some(newest) = said.first().filter(is_of_another).map(|warning| warning.last) {
        said.retain(|warning| newest - warning.last <= RETRY_SECONDS);
    }
    for mount in &mounts {
        let own = said.iter().filter(|warning| mount.is_named_in(warning));
        own.into_iter().try_for_each(|warning| by_event(walk, pod, node, mount, warning))?;
    }
    if let Some(warning) = said.iter().find(|it| it.reason == "VolumePermissionChangeInProgress") {
        return ownership(pod, warning);
    }
    said.iter().find(is_of_another).map_or(Err(Stop::Unseen), |warning| pods::not_storage(pod, &warning.message))
}

/// `quote` is what has been said of the mount.
pub(super) fn broken(walk: &mut Walk<'_>, pod: &Object, node: &str, quote: String) -> Step {
    let mounts = Mount::of_started(walk, pod)?;
    let mut names = vec![pod.name().to_owned()];
    for mount in &mounts {
        // A new pod would get no mount either.
        unless_unseen(mount.driver.as_ref().map_or(Ok(()), |driver| node::has_plugin(walk, driver, node)))?;
        let users = mount.claim.as_ref().map(|claim| if_seen(claims::users(walk, &claim.id()))).transpose()?;
        let beside = users.flatten().into_iter().flatten().filter(|other| pods::node_of(other) == Some(node));
        names.extend(beside.map(|other| other.name().to_owned()));
    }
    names.sort();
    names.dedup();
    let message = format!("A mount of {} on {node} has lost the process or the server behind it.", pod.id());
    let remedy = format!(
        "The mount is shared, so recreate all of its pods on that node at once: `kubectl delete pod {} -n {}`. Writes \
         that were under way may be lost, so is the data of ephemeral volumes, and a pod without an owner does not come \
         back. If a restart of the node plugin has caused this, update it with the strategy WhenIdle or Evict from now on.",
        names.join(" "),
        pod.namespace().unwrap_or_default()
    );
    let evidence = [quote, format!("Its volumes are {}", first_of(mounts.iter().map(|it| &it.name), 4))];
    let witness =
        Witness { secrets: mounts.iter().flat_map(|mount| mount.secrets.clone()).collect(), ..Witness::default() };
    Problem { witness: Some(witness), ..Problem::new(Cause::MountBroken, pod.id(), message, remedy) }
        .with_evidence(evidence)
        .reported()
        .found()
}

fn by_fields(walk: &mut Walk<'_>, pod: &Object, node: &str, mount: &Mount) -> Step {
    let (Some(name), origin) = (&mount.driver, mount.origin(pod)) else { return Ok(()) };
    unless_unseen(driver::is_installed(walk, name, &origin))?;
    match &mount.volume {
        Some(volume) => {
            walk.good(volume.id(), format!("of {name}"));
            unless_unseen(attaching::for_pod(walk, node, mount, volume, name))?;
        }
        None => unless_unseen(inline(walk, name))?,
    }
    unless_unseen(node::has_plugin(walk, name, node))?;
    mount.secrets.iter().try_for_each(|secret| unless_unseen(secrets::exists(walk, Some(secret), &origin)))
}

fn by_event(walk: &mut Walk<'_>, pod: &Object, node: &str, mount: &Mount, warning: &Warning) -> Step {
    let (message, driver) = (&warning.message, mount.driver.as_deref().unwrap_or_default());
    let is_unregistered = message.contains("not found in the list of registered CSI drivers");
    match warning.reason.as_str() {
        // With the volume in sight, its attachment has told the truth already.
        "FailedAttachVolume" if mount.volume.is_some() => Ok(()),
        "FailedAttachVolume" if message.contains("Multi-Attach") => attaching::held_by_pod(walk, node, mount, None),
        "FailedMount" | "FailedMapVolume" | "FailedAttachVolume" => {
            // A server that is down gives the same words to a first mount, which has nothing to recreate.
            let is_shared = |claim: &Object| -> Step<bool> {
                let users = if_seen(claims::users(walk, &claim.id()))?.unwrap_or_default();
                Ok(users
                    .iter()
                    .any(|other| pods::node_of(other) == Some(node) && text(other, "/status/phase") == "Running"))
            };
            if let Some(error) = broken_mount(message)
                && (error != "host is down" || mount.claim.as_ref().map_or(Ok(false), is_shared)?)
            {
                return broken(walk, pod, node, warning.quoted());
            } else if is_unregistered && mount.driver.is_none() {
                let message =
                    format!("The kubelet of {node} says that the driver of {} is not registered there.", mount.name);
                let remedy =
                    "Ask someone who may read the whole cluster to run this command, which then names the plugin.";
                walk.suspect =
                    Some(Problem::new(Cause::PluginNotRegistered, NODE.id(None, node), message, remedy).suspected());
            }
            if is_unregistered || refusal::is_the_kubelets(message) {
                return Ok(());
            }
            let verb = if warning.reason == "FailedAttachVolume" { "attach" } else { "mount" };
            let (step, secrets) = (format!("{verb} {} for", mount.name), mount.secrets.iter().cloned());
            refusal::of(walk, pod, &step, &warning.into(), Speaker::Plugin(driver, node), &mount.words(), secrets)
        }
        _ => Ok(()),
    }
}

fn inline(walk: &Walk<'_>, driver: &str) -> Step {
    let object = walk.facts.get(&CSI_DRIVER, None, driver)?;
    if object.as_ref().is_some_and(|object| has(object, "/spec/volumeLifecycleModes", "Ephemeral")) {
        return Ok(());
    }
    let id = CSI_DRIVER.id(None, driver);
    let lack = if object.is_some() { "lacks the mode Ephemeral" } else { "does not exist" };
    let message = format!("{id} {lack}, so the kubelet mounts no inline volume of that driver.");
    let remedy = "Give the pod a claim, or an `ephemeral` volume, in the place of its `csi` volume.";
    Problem::new(Cause::InlineNotSupported, id, message, remedy).found()
}

fn ownership(pod: &Object, warning: &Warning) -> Step {
    let message = format!("The kubelet is giving every file on a volume of {} to the pod's fsGroup.", pod.id());
    let advice = if text(pod, "/spec/securityContext/fsGroupChangePolicy") == "OnRootMismatch" {
        "It happens only this once."
    } else {
        "To skip it next time, set `securityContext.fsGroupChangePolicy: OnRootMismatch` in the pod."
    };
    let progress = kubectl("describe", &pod.id(), "");
    let remedy =
        format!("Wait, since a new pod would start again from the first file. {progress} shows the progress. {advice}");
    Problem::new(Cause::OwnershipChangeSlow, pod.id(), message, remedy)
        .with_evidence([warning.quoted()])
        .reported()
        .found()
}
