//! Reading what the health of workloads is judged from.

use std::sync::Arc;

use csikeeper_core::model::health::{self, Health, NodeSet, PodView};
use csikeeper_core::{Object, ObjectId};

use super::Pass;
use crate::cluster::client::Error;
use crate::cluster::watch::{gathering, views};
use csikeeper_core::model::managed::ManagedObject;

impl Pass<'_> {
    pub(super) async fn observe_nodes(&mut self) -> Result<NodeSet, Error> {
        let nodes = self.reads.all(&views::nodes()).await?;
        self.reads.gather(gathering(nodes.len()));
        Ok(NodeSet {
            nodes: nodes.into_iter().collect(),
            registrations: self.reads.all(&views::registrations()).await?.into_iter().collect(),
        })
    }

    /// The health of each workload among `objects`.
    pub(super) async fn assess(&mut self, objects: &[&Object], cluster: &NodeSet) -> Result<Vec<Health>, Error> {
        let mut all = Vec::new();
        for subject in health::subjects(&self.memory.owner.name, objects) {
            let id = &subject.id;
            let child = self.workload(id).await?;
            let workload = child.as_ref().and_then(|child| child.workload.as_deref());
            let pods = self.pods_of(id).await?;
            let mut health = health::assess(&subject, workload, &pods, &[], cluster, &self.clock);

            if let Some(workload) = workload.filter(|_| health.wants_warnings) {
                let source = views::warnings(id.namespace.as_deref());
                let stuck = pods.iter().filter(|pod| pod.is_stuck(&self.clock)).map(|pod| &pod.uid);
                let mut warnings = Vec::new();
                for uid in stuck.chain([&workload.uid]).collect::<Vec<_>>() {
                    warnings.extend(self.reads.topic(&source, uid).await?);
                }
                health = health::assess(&subject, Some(workload), &pods, &warnings, cluster, &self.clock);
            }
            if let Some((_, problem)) = self.lacking.iter().find(|(lacking, _)| lacking == id) {
                health.lack(problem.clone());
            }
            all.push(health);
        }
        Ok(all)
    }

    /// The live workload, if it is ours.
    pub(super) async fn workload(&mut self, id: &ObjectId) -> Result<Option<Arc<ManagedObject>>, Error> {
        let Some(kind) = self.shared.discovery.kind(&self.shared.api, "apps/v1", &id.kind).await? else {
            return Ok(None);
        };
        let child = self.reads.get::<ManagedObject>(&views::children(&kind), id).await?;
        Ok(child.filter(|child| child.workload.as_ref().is_some_and(|live| self.state.uid(id) == Some(&live.uid))))
    }

    pub(super) async fn pods_of(&mut self, workload: &ObjectId) -> Result<Vec<Arc<PodView>>, Error> {
        let source = views::pods(workload.namespace.as_deref());
        self.reads.topic(&source, &format!("{}/{}", workload.kind, workload.name)).await
    }
}
