//! How far one reconcile has come through the waves, and how its rollout stands.

use std::sync::Arc;

use super::desired::Desired;
use crate::model::node::NodeSet;
use crate::{Object, ObjectId, Problem};

pub struct ApplyProgress<'a> {
    pub desired: Desired<'a>,
    /// The nodes, as they were when the first wave began.
    pub nodes: Arc<NodeSet>,
    /// The objects dealt with so far, whether or not they could be written.
    pub applied: Vec<&'a Object>,
    /// Those of them that are as desired.
    pub written: Vec<&'a Object>,
    /// Those of them that wait for a CRD.
    pub waiting: Vec<&'a Object>,
    /// Why objects could not be written or deleted.
    pub failures: Vec<Problem>,
    /// The workloads whose pods need a Secret or ConfigMap that is not there.
    pub lacking: Vec<(ObjectId, Problem)>,
    /// Whether the server has failed a write of a certificate, which may go through at the next try.
    pub certificates_unwritten: bool,
}

/// How a rollout stands, beyond what the stored state says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RolloutPhase {
    #[default]
    Settled,
    Rolling,
    Paused,
    WaitingForIdle,
    /// With the time at which the next one opens.
    WaitingForWindow(Option<i64>),
    EvictionBlocked,
}

impl<'a> ApplyProgress<'a> {
    pub fn new(desired: Desired<'a>, nodes: Arc<NodeSet>) -> Self {
        Self {
            desired,
            nodes,
            applied: Vec::new(),
            written: Vec::new(),
            waiting: Vec::new(),
            failures: Vec::new(),
            lacking: Vec::new(),
            certificates_unwritten: false,
        }
    }

    /// What the workload's pods need and cannot have.
    pub(crate) fn lack_of(&self, workload: &ObjectId) -> Option<&Problem> {
        self.lacking.iter().find(|(id, _)| id == workload).map(|(_, problem)| problem)
    }
}
