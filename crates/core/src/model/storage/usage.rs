//! Which pods use some drivers on each node. A rollout asks that in every reconcile, so the answer is kept, and is worked
//! out again only for the pods that have changed. A change of the volumes starts it afresh.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Consumer, MountStage, Volume};

type Shared<T> = Arc<Vec<Arc<T>>>;

#[derive(Debug, Default)]
pub struct Usage {
    /// What it was last worked out from.
    drivers: Vec<String>,
    volumes: Vec<Shared<Volume>>,
    consumers: Shared<Consumer>,
    by_claim: HashSet<Claimed>,
    by_node: HashMap<Arc<str>, NodeUsage>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeUsage {
    /// The names of the pods, in order.
    pub(crate) pods: Arc<[Arc<str>]>,
    /// Those that are mounting or unmounting, each with its volumes of the drivers by the names that the kubelet uses.
    pub(crate) unsettled: Vec<(Arc<Consumer>, Vec<String>)>,
}

/// A volume that is looked up by its claim.
#[derive(Debug)]
struct Claimed(Arc<Volume>);

impl Usage {
    pub(crate) fn on(&self, node: &str) -> Option<&NodeUsage> {
        self.by_node.get(node)
    }

    pub(super) fn update(
        &mut self,
        drivers: &[String],
        volumes: Vec<Shared<Volume>>,
        counts: fn(&Volume) -> bool,
        consumers: &Shared<Consumer>,
    ) {
        if self.drivers != drivers || !self.volumes.iter().zip(&volumes).all(|(old, new)| Arc::ptr_eq(old, new)) {
            *self = Self { drivers: drivers.to_vec(), volumes, ..Self::default() };
            for volume in self
                .volumes
                .iter()
                .flat_map(|list| list.iter())
                .filter(|volume| volume.claim.is_some() && counts(volume))
            {
                self.by_claim.replace(Claimed(volume.clone()));
            }
        }
        // A watch gives its pods in order of name, and one that has not changed is the same allocation.
        let old = std::mem::replace(&mut self.consumers, consumers.clone());
        let (mut old, mut added) = (old.iter().peekable(), Vec::new());
        for pod in consumers.iter() {
            while let Some(gone) = old.next_if(|it| !Arc::ptr_eq(it, pod) && it.name <= pod.name) {
                self.remove(gone);
            }
            if old.next_if(|it| Arc::ptr_eq(it, pod)).is_none() {
                added.push(pod);
            }
        }
        for gone in old {
            self.remove(gone);
        }
        for pod in added {
            self.add(pod);
        }
    }

    fn add(&mut self, pod: &Arc<Consumer>) {
        let claimed = pod.claims.iter().filter_map(|claim| Some(&*self.by_claim.get(&**claim)?.0.name));
        let inline = pod.inline.iter().filter(|(_, driver)| self.drivers.contains(driver)).map(|(name, _)| &**name);
        let mut volumes = claimed.chain(inline).peekable();
        let Some(node) = pod.node.clone().filter(|_| volumes.peek().is_some()) else { return };
        let usage = self.by_node.entry(node).or_default();
        let (before, after) = usage.pods.split_at(usage.pods.partition_point(|name| *name < pod.name));
        usage.pods = before.iter().chain([&pod.name]).chain(after).cloned().collect();
        if matches!(pod.stage, MountStage::Mounting | MountStage::Unmounting(_)) {
            let place = usage.unsettled.partition_point(|(other, _)| other.name < pod.name);
            usage.unsettled.insert(place, (pod.clone(), volumes.map(Into::into).collect()));
        }
    }

    fn remove(&mut self, pod: &Consumer) {
        if let Some(usage) = pod.node.as_ref().and_then(|node| self.by_node.get_mut(node)) {
            usage.pods = usage.pods.iter().filter(|name| **name != pod.name).cloned().collect();
            usage.unsettled.retain(|(other, _)| other.name != pod.name);
        }
    }
}

impl Borrow<str> for Claimed {
    fn borrow(&self) -> &str {
        self.0.claim.as_deref().unwrap_or_default()
    }
}

impl Hash for Claimed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        <Self as Borrow<str>>::borrow(self).hash(state);
    }
}

impl PartialEq for Claimed {
    fn eq(&self, other: &Self) -> bool {
        self.0.claim == other.0.claim
    }
}

impl Eq for Claimed {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn volume(claim: u8) -> Arc<Volume> {
        let spec = json!({"csi": {"driver": "d"}, "claimRef": {"namespace": "ns", "name": claim.to_string()}});
        Arc::new(Volume::of(&json!({"metadata": {"name": format!("v{claim}")}, "spec": spec})).unwrap())
    }

    fn pod(name: u8, (node, claim, is_mounting): (u8, u8, bool)) -> Arc<Consumer> {
        Arc::new(Consumer {
            name: format!("ns/{name}").into(),
            node: Some(node.to_string().into()),
            claims: [format!("ns/{claim}").into()].into(),
            inline: Box::default(),
            workload: None,
            stage: if is_mounting { MountStage::Mounting } else { MountStage::Mounted },
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn after_any_changes_it_has_the_pods_whose_claims_are_bound_to_the_drivers_volumes(
            rounds in prop::collection::vec(
                (prop::collection::vec((0..8_u8, prop::option::of((0..2_u8, 0..4_u8, any::<bool>()))), 0..4), prop::option::weighted(0.2, 0..5_u8)),
                1..12,
            ),
        ) {
            let (mut usage, mut pods, mut volumes) = (Usage::default(), BTreeMap::new(), Shared::default());
            for (changes, bound) in rounds {
                for (name, shape) in changes {
                    pods.remove(&name);
                    pods.extend(shape.map(|shape| (name, pod(name, shape))));
                }
                volumes = bound.map_or(volumes, |count| Arc::new((0..count).map(volume).collect()));
                usage.update(&["d".into()], vec![volumes.clone()], |_| true, &Arc::new(pods.values().cloned().collect()));
                for node in ["0", "1"] {
                    let is_bound = |pod: &Consumer| volumes.iter().any(|it| it.claim.as_ref() == pod.claims.first());
                    let here = || pods.values().filter(|pod| pod.node.as_deref() == Some(node) && is_bound(pod));
                    let found = usage.on(node).cloned().unwrap_or_default();
                    prop_assert!(found.pods.iter().eq(here().map(|pod| &pod.name)));
                    prop_assert!(found.unsettled.iter().map(|it| &it.0).eq(here().filter(|it| it.stage == MountStage::Mounting)));
                }
            }
        }
    }
}
