//! Finds the operator that is installed in the cluster.

use anyhow::Result;
use csikeeper_core::Object;
use csikeeper_core::model::kind::{CLUSTER_ROLE_BINDING, DEPLOYMENT};
use csikeeper_runtime::client::Api;
use serde_json::Value;

use crate::NAME;
use crate::cluster::explain;

/// The operator's namespace, and its Deployment if it has one.
pub(crate) struct Installed {
    pub(crate) namespace: String,
    deployment: Option<Object>,
}

impl Installed {
    /// Looks in the given namespace, else in the one that the operator is installed in, else in the default one.
    pub(crate) async fn find(api: &Api, namespace: Option<String>) -> Result<Self> {
        let namespace = match namespace {
            Some(namespace) => namespace,
            None => namespace_or_default(api).await?,
        };
        let deployment = api.get(&DEPLOYMENT, &DEPLOYMENT.id(Some(&namespace), NAME)).await.map_err(explain)?;
        Ok(Self { namespace, deployment })
    }

    pub(crate) fn image(&self) -> Option<String> {
        self.container()?["image"].as_str().map(Into::into)
    }

    /// The arguments of the operator's container.
    pub(crate) fn flags(&self) -> Vec<String> {
        let args = self.container().and_then(|container| container["args"].as_array());
        args.into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
    }

    /// The user name of the operator's ServiceAccount.
    pub(crate) fn user(&self) -> Option<String> {
        let account = self.deployment.as_ref()?.text("/spec/template/spec/serviceAccountName")?;
        Some(format!("system:serviceaccount:{}:{account}", self.namespace))
    }

    fn container(&self) -> Option<&Value> {
        let containers = self.deployment.as_ref()?.items("/spec/template/spec/containers");
        containers.iter().find(|container| container["name"] == NAME)
    }
}

/// The namespace of the installed operator, as its ClusterRoleBinding gives it.
pub(crate) async fn namespace(api: &Api) -> Result<Option<String>> {
    let binding = api.get(&CLUSTER_ROLE_BINDING, &CLUSTER_ROLE_BINDING.id(None, NAME)).await.map_err(explain)?;
    Ok(binding.and_then(|binding| binding.text("/subjects/0/namespace").map(Into::into)))
}

/// The namespace of the installed operator, or the one that `install` would choose.
pub(crate) async fn namespace_or_default(api: &Api) -> Result<String> {
    Ok(namespace(api).await?.unwrap_or_else(|| NAME.into()))
}
