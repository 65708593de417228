//! Each node as the gate sees it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::model::closure::{self, Effect};
use crate::model::health::Subject;
use crate::model::live_workload::WorkloadView;
use crate::model::node::{Distribution, NodeSet, NodeView};
use crate::model::placement::{Fit, fitting, tolerates};
use crate::model::pod::{PodState, PodView, Verdict};
use crate::object::keys::EVICTING;
use crate::object::{Clock, Digest};
use crate::reconcile::Request;
use crate::{Object, Reason};

/// A node that has lasted this long is likely to outlast a rollout.
const LONG_LIVED_SECONDS: i64 = 3600;

/// A node plugin DaemonSet whose controller has seen its current spec.
pub struct NodePlugin<'a> {
    pub object: &'a Object,
    pub subject: Subject,
    pub live: &'a WorkloadView,
    /// The hash of its current template, if any pod might have that under an older generation.
    pub hash: Option<String>,
    pub pods: &'a [Arc<PodView>],
    pub when_idle: bool,
    /// A pod from before this time has a token that is no longer valid, and is replaced like one of an old template.
    pub tokens_since: i64,
}

/// A node that should run a node plugin.
#[derive(Clone, Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "independent facts about one node")]
pub(crate) struct NodeRollout {
    pub node: String,
    pub is_down: bool,
    pub is_windows: bool,
    /// When it joined the cluster.
    pub created: i64,
    /// Whether it has the labels that the canary should have.
    pub preferred: bool,
    /// Whether a canary here says much about the rest: it is not Windows, and the probe can run on it.
    pub representative: bool,
    /// Whether it is likely to outlast the rollout: it is not new, not cordoned and not a spot instance.
    pub long_lived: bool,
    /// Whether it has only just joined the cluster, so that a plugin which does not work there yet is no fault.
    pub joining: bool,
    /// The pods on it that use the driver.
    pub consumers: Arc<[Arc<str>]>,
    /// What has gone wrong with the driver's volumes on it since its plugin was replaced.
    pub trouble: Option<Trouble>,
    pub plugins: Vec<Plugin>,
    /// Whether a plugin's pod is lacking, or an old one has yet to go.
    pub incomplete: bool,
    /// Whether a plugin that does not tolerate the taint of a closure needs a new pod on it.
    pub needs_way_in: bool,
    /// Whether the API server refuses the token of a plugin's pod.
    pub has_dead_token: bool,
    pub access: Access,
    /// Whether the kubelet has yet to release one of the driver's volumes. That is known only of a closed node.
    pub holds_volumes: bool,
    /// Whether the state of its mounts has been recorded under the old plugin.
    pub has_baseline: bool,
    /// What has become of those mounts under the new one, once that is known.
    pub mounts: Option<MountVerdict>,
}

/// Whether new pods can come to a node, as far as evictions decide that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    #[default]
    Open,
    Closed,
    /// Another resource is evicting its own pods there.
    Taken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MountVerdict {
    /// `proven` if a mount has answered under both plugins. `unknown` are the pods whose mounts could not be judged.
    Intact {
        proven: bool,
        unknown: Vec<String>,
    },
    Broken(String),
}

/// A node plugin's pod that has not been deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Plugin {
    pub namespace: Arc<str>,
    pub name: String,
    pub uid: String,
    pub created: i64,
    /// Identifies its DaemonSet's current template.
    pub template: Arc<str>,
    pub current: bool,
    /// Whether the template that it has works on another node, so that a fault here is the node's own.
    pub works_elsewhere: bool,
    pub when_idle: bool,
    pub condition: Condition,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// Ready and registered, with no restart since then.
    Working {
        since: i64,
    },
    Starting,
    /// `hopeless` if waiting is of no use, as with a crash loop or a bad image.
    Broken {
        cause: String,
        hopeless: bool,
    },
}

/// Mounts or unmounts that fail under a new plugin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    /// They may yet succeed.
    Suspected,
    Confirmed(String),
}

impl NodePlugin<'_> {
    /// Identifies the templates that are being rolled out.
    pub fn key(plugins: &[Self]) -> String {
        Digest::of(&plugins.iter().map(|plugin| plugin.live.template.short(16)).collect::<Vec<_>>()).short(12)
    }

    /// Whether the generation alone cannot tell which pods are current.
    pub fn needs_hash(&self) -> bool {
        self.own_pods().any(|pod| pod.template_generation != self.live.template_generation)
    }

    pub(super) fn is_rolled_out(&self) -> bool {
        self.own_pods().all(|pod| self.is_current(pod))
    }

    fn own_pods(&self) -> impl Iterator<Item = &PodView> {
        self.pods.iter().map(AsRef::as_ref).filter(|pod| pod.controller_uid == self.live.uid)
    }

    fn is_current(&self, pod: &PodView) -> bool {
        let has_template = pod.template_generation == self.live.template_generation || pod.template_hash == self.hash;
        has_template && pod.created >= self.tokens_since
    }

    fn condition(&self, pod: &PodView, node_set: &NodeSet, clock: &Clock) -> Condition {
        let verdict = match pod.verdict(clock) {
            Verdict::Working => self.subject.registration(pod.node.as_deref().unwrap_or_default(), node_set),
            other => other,
        };
        match (verdict, &pod.state) {
            // A broken pod is deleted even under mounts that are in use, so one restart of a sidecar must not count.
            (Verdict::Failing(Reason::PodsFailing, _), _) if !self.is_current(pod) && pod.has_only_stumbled() => {
                Condition::Starting
            }
            (Verdict::Failing(_, detail), _) => {
                Condition::Broken { cause: format!("pod {} {detail}", pod.name), hopeless: pod.hopeless }
            }
            (Verdict::Working, PodState::Ready { since, .. }) => Condition::Working { since: *since },
            _ => Condition::Starting,
        }
    }

    /// The hashes of the templates that work on some node.
    fn working_templates(&self, node_set: &NodeSet, clock: &Clock) -> BTreeSet<&Option<String>> {
        let is_up = |pod: &PodView| pod.node.as_ref().and_then(|it| node_set.nodes.get(it)).is_some_and(|it| it.up);
        let mut working = BTreeSet::new();
        for pod in self.own_pods().filter(|pod| pod.deadline.is_none()) {
            if !working.contains(&pod.template_hash)
                && is_up(pod)
                && matches!(self.condition(pod, node_set, clock), Condition::Working { .. })
            {
                working.insert(&pod.template_hash);
            }
        }
        working
    }
}

/// Each node that should run one of the plugins, in order of name. Their consumers are not filled in.
pub(super) fn of(plugins: &[NodePlugin<'_>], request: &Request, node_set: &NodeSet) -> Vec<NodeRollout> {
    let (clock, mark) = (&request.clock, closure::mark(&request.owner));
    let mut rollouts: Vec<Option<NodeRollout>> = vec![None; node_set.nodes.len()];
    for plugin in plugins {
        let spec = plugin.object.pod_template().map_or(&Value::Null, |template| &template["spec"]);
        let (fit, is_shut_out) = (fitting(spec), !tolerates(spec, EVICTING, None, "NoSchedule"));
        let (namespace, template): (Arc<str>, Arc<str>) =
            (plugin.object.namespace().unwrap_or_default().into(), plugin.live.template.short(12).into());
        let working = plugin.working_templates(node_set, clock);
        let mut pods: foldhash::HashMap<&str, Vec<&PodView>> = foldhash::HashMap::default();
        for pod in plugin.own_pods() {
            pods.entry(pod.node.as_deref().unwrap_or_default()).or_default().push(pod);
        }
        // A pod on a node that was tainted since would not come back, so it is left alone.
        let covered = node_set.nodes.iter().zip(&mut rollouts).filter(|((name, node), _)| fit(name, node) == Fit::Runs);
        for ((name, node), rollout) in covered {
            let rollout = rollout.get_or_insert_with(|| NodeRollout {
                joining: node.is_joining(plugin.live, clock),
                ..NodeRollout::new(name, node, request, &mark)
            });
            let here = pods.get(name.as_str()).map_or(&[][..], Vec::as_slice);
            rollout.incomplete |= here.is_empty() || here.iter().any(|pod| pod.deadline.is_some());
            rollout.has_dead_token |= here.iter().any(|pod| pod.created < plugin.tokens_since);
            let (remaining, first) = (here.iter().filter(|pod| pod.deadline.is_none()), rollout.plugins.len());
            rollout.plugins.reserve_exact(here.len());
            rollout.plugins.extend(remaining.map(|pod| Plugin {
                namespace: namespace.clone(),
                name: pod.name.clone(),
                uid: pod.uid.clone(),
                created: pod.created,
                template: template.clone(),
                current: plugin.is_current(pod),
                works_elsewhere: working.contains(&pod.template_hash),
                when_idle: plugin.when_idle,
                condition: plugin.condition(pod, node_set, clock),
            }));
            let coming = rollout.plugins[first..].iter().filter(|it| it.current && !it.is_working());
            rollout.needs_way_in |= is_shut_out && coming.count() == here.len();
        }
    }
    rollouts.into_iter().flatten().collect()
}

/// `nodes` are in order of name.
pub(super) fn find<'a>(nodes: &'a [NodeRollout], name: &str) -> Option<&'a NodeRollout> {
    nodes.get(nodes.binary_search_by(|node| node.node.as_str().cmp(name)).ok()?)
}

impl NodeRollout {
    /// With no plugin yet. `mark` is that with which the resource closes nodes.
    fn new(name: &str, node: &NodeView, request: &Request, mark: &str) -> Self {
        let (settings, is_windows) = (&request.settings, node.distribution == Distribution::Windows);
        let mut probed = settings.probe.iter().flat_map(|probe| &probe.node_selector);
        let mut selector = settings.rollout.canary.iter().flat_map(|canary| &canary.node_selector);
        Self {
            node: name.to_owned(),
            is_down: !node.up,
            is_windows,
            created: node.created,
            preferred: selector.all(|(key, value)| node.label(key) == Some(value)),
            representative: !is_windows && probed.all(|(key, value)| node.label(key) == Some(value)),
            long_lived: !node.is_spot && !node.cordoned && request.clock.now() - node.created > LONG_LIVED_SECONDS,
            access: match node.closure.as_deref() {
                Some(closure) if closure.by != mark => Access::Taken,
                Some(closure) if closure.effect == Some(Effect::NoSchedule) => Access::Closed,
                _ => Access::Open,
            },
            ..Self::default()
        }
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.plugins.iter().any(|plugin| !plugin.current)
    }

    /// Whether replacing a working pod here would break mounts that are in use.
    pub(super) fn is_busy(&self) -> bool {
        !self.consumers.is_empty()
            && self.plugins.iter().any(|plugin| !plugin.current && plugin.when_idle && !plugin.is_broken())
    }

    /// Whether its old plugin does not do its work, so that its update should wait for no window.
    pub(super) fn is_urgent(&self) -> bool {
        !self.is_busy() && (self.has_dead_token || self.old_plugins().any(Plugin::is_broken))
    }

    /// Each pod that uses the driver, with the node's name.
    pub(super) fn named_consumers(&self) -> impl Iterator<Item = String> {
        self.consumers.iter().map(|pod| format!("{pod} on {}", self.node))
    }

    /// The pod that checks mounts runs only on Linux.
    pub(super) fn has_mounts_to_check(&self) -> bool {
        !self.consumers.is_empty() && !self.is_windows
    }

    pub(super) fn is_serving(&self) -> bool {
        !self.is_down && !self.incomplete && self.plugins.iter().all(Plugin::is_working)
    }

    /// Whether a pod here does not work, and the fault may well be ours. That is so if its template works nowhere, and
    /// also while it starts, as nothing may be left to show who deleted the one before it.
    pub(super) fn is_suspect(&self) -> bool {
        let is_suspect = |plugin: &Plugin| match plugin.condition {
            Condition::Working { .. } => false,
            Condition::Starting => !plugin.works_elsewhere || !self.joining,
            Condition::Broken { .. } => !plugin.works_elsewhere,
        };
        !self.is_down && self.plugins.iter().any(is_suspect)
    }

    pub(super) fn new_plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.iter().filter(|plugin| plugin.current)
    }

    pub(super) fn old_plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.iter().filter(|plugin| !plugin.current)
    }

    /// What is wrong with the first broken new pod, or with the volumes. With `only_hopeless`, a pod counts only
    /// if waiting is of no use.
    pub(super) fn fault(&self, only_hopeless: bool) -> Option<&str> {
        let broken = self.new_plugins().find_map(|plugin| match &plugin.condition {
            Condition::Broken { cause, hopeless } if *hopeless || !only_hopeless => Some(&**cause),
            _ => None,
        });
        let trouble = if let Some(Trouble::Confirmed(cause)) = &self.trouble { Some(&**cause) } else { None };
        broken.or(trouble).filter(|_| !self.is_down)
    }
}

impl Plugin {
    pub(super) fn is_working(&self) -> bool {
        matches!(self.condition, Condition::Working { .. })
    }

    pub(super) fn is_broken(&self) -> bool {
        matches!(self.condition, Condition::Broken { .. })
    }
}
