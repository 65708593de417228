//! Observing what a resource and its hooks have declared that they read, and rendering it.

use std::sync::Arc;

use csikeeper_core::object::{Digest, group_of};
use csikeeper_core::state::Revision;
use csikeeper_core::{Context, Input, Object, Problem, Reason};

use super::Pass;
use crate::cluster::client::{Error, Failure, Kind};
use crate::cluster::watch::input;
use crate::cluster::watch::views::{self, Definition};
use crate::tasks::controller::Decoded;

impl Pass<'_> {
    pub(super) async fn render(&mut self, operand: &dyn Decoded) -> Result<Revision, Failure> {
        self.inherit().await?;
        let serving = &self.memory.controller.serving;
        let default = serving.namespace.as_ref().unwrap_or(&self.shared.namespace);
        let namespace = self.state.resolve_namespace(self.settings.namespace.as_deref(), default)?;
        let mut context = Context::new(namespace);
        context.defaults.clone_from(&serving.defaults);
        context.observed = self.shared.settings.loaded().await?;
        context.own_image.clone_from(&self.shared.own_image);

        let hooks = [self.memory.controller.hooks.clone(), operand.hooks()].concat();
        let declared = hooks.iter().flat_map(|hook| hook.inputs().iter().cloned());
        for input in declared.chain(operand.inputs()).collect::<Vec<_>>() {
            let objects = self.observe(&input, &context.namespace).await.map_err(|error| explain(&input, error))?;
            context.provide(input, objects);
        }
        let objects = operand.render(&hooks, &context)?;
        self.findings.problems.extend(operand.faults(&context));
        Ok(Revision::new(objects))
    }

    async fn observe(&mut self, input: &Input, default_namespace: &str) -> Result<Vec<Object>, Error> {
        let Some(kind) = self.served(input).await? else { return Ok(Vec::new()) };
        match input::select(&input::source(&kind, input, default_namespace), input, &mut self.reads).await {
            Err(error) if error.code() == Some(404) => {
                self.shared.discovery.forget(&kind);
                Ok(Vec::new())
            }
            found => found,
        }
    }

    /// The input's kind. One that is not served is asked about a few times after each change to its group's CRDs.
    pub(super) async fn served(&mut self, input: &Input) -> Result<Option<Arc<Kind>>, Error> {
        let digest = Digest::of(&[&input.api_version, &input.kind]);
        if self.memory.memos.recall(digest, None).is_some() {
            return Ok(None);
        }
        let kind = self.shared.discovery.kind(&self.shared.api, &input.api_version, &input.kind).await?;
        if kind.is_none() {
            let mut reads = self.shared.watches.reads(&self.memory.wake);
            reads.topic::<Definition>(&views::definitions(), group_of(&input.api_version)).await?;
            self.memory.memos.remember(digest, None, Err(Problem::new(Reason::MissingReference, "")), reads);
        }
        Ok(kind)
    }
}

fn explain(input: &Input, error: Error) -> Failure {
    match error.code() {
        Some(403) => {
            Problem::new(Reason::Forbidden, format!("cannot read {input}: {error}; grant list and watch")).into()
        }
        Some(400) => Problem::invalid(format!("cannot read {input}: {error}")).into(),
        _ => error.into(),
    }
}
