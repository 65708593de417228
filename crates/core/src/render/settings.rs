//! The settings of a cluster. Each module holds one: the observer that finds it, and the hook that applies it.

pub(crate) mod cloud;
pub(crate) mod images;
pub(crate) mod kubelet;
pub mod observation;
mod pod;
mod proxy;
#[cfg(test)]
mod tests;
pub(crate) mod tls;
pub(crate) mod topology;
mod trust;

use super::observer::{ObservedConfig, Observer};
use crate::api::{ClusterSetting, LogLevel};
use crate::object::names;
use crate::{Input, Object, Problem, Settings};

/// The most that a copied ConfigMap may hold. Two of them must fit in the one that stores the observed values.
const MAX_FILE_BYTES: usize = 400 << 10;

pub(crate) fn observers() -> Vec<Observer> {
    let log_level = "operatorLogLevel";
    vec![
        Observer::new(log_level, log_level, move |facts, _| facts.setting::<LogLevel>(log_level).into()),
        kubelet::observer(),
        images::mirror_observer(),
        images::secret_observer(),
        proxy::observer(),
        trust::observer(),
        tls::observer(),
        topology::observer(),
        cloud::observer(),
    ]
}

/// The values that are left for a resource which ignores some settings.
pub(crate) fn without(observed: &ObservedConfig, ignored: &[ClusterSetting]) -> ObservedConfig {
    let mut left = observed.clone();
    for setting in ignored {
        let paths: &[&str] = match setting {
            ClusterSetting::KubeletDir => &[kubelet::PATH],
            ClusterSetting::ImageMirrors => &[images::MIRRORS],
            ClusterSetting::ImagePullSecrets => &[images::SECRETS],
            ClusterSetting::Proxy => &[proxy::PATH],
            ClusterSetting::TrustedCa => &trust::PATHS,
            ClusterSetting::Topology => &[topology::PATH],
        };
        for path in paths {
            left.set(path, serde_json::Value::Null);
        }
    }
    left
}

/// Applies the settings that come before the hooks. The objects have their namespaces, and `owner` is the resource's
/// `Kind/name`.
pub(crate) fn apply(
    objects: &mut Vec<Object>,
    owner: &str,
    settings: &Settings,
    observed: &ObservedConfig,
) -> Result<(), Problem> {
    // Resources of different kinds can share a name and a namespace.
    let prefix = names::hashed(owner, 60);
    images::add_secrets(objects, observed);
    proxy::apply(objects, observed);
    topology::apply(objects, observed);
    trust::apply(objects, &prefix, observed)?;
    settings.cloud_config.iter().try_for_each(|wanted| cloud::apply(objects, &prefix, wanted, observed))
}

/// Applies the settings that come after the hooks, so that one patch fits every cluster and what it adds is covered.
pub(crate) fn rewrite(objects: &mut [Object], observed: &ObservedConfig) -> Result<(), Problem> {
    kubelet::apply(objects, observed);
    images::redirect(objects, observed)
}

fn openshift(kind: &str) -> Input {
    Input::object("config.openshift.io/v1", kind, "cluster")
}

fn config_map(namespace: &str, name: &str) -> Input {
    Input::object("v1", "ConfigMap", name).in_namespace(namespace)
}
