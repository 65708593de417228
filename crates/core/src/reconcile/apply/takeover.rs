//! Keeping the tool that installed a driver from deleting it once it is ours.
//!
//! Flux and Argo CD look at the live object before they prune it, so an annotation stops them. Helm looks only at its
//! own record of the release, so a person has to delete that.

use crate::object::keys::{ADOPTED_FROM, ARGO_INSTANCE, ARGO_TRACKING, OBJECTS, OWNER_KEY};
use crate::reconcile::events::Event;
use crate::reconcile::{Decision, ReconcileFacts, Step, Stop};
use crate::state::{Release, State};
use crate::{Object, Problem, Reason};

const FLUX: &str = "flux";
const ARGO: &str = "argocd";

const ARGO_LABELS: [&str; 2] = [ARGO_INSTANCE, "app.kubernetes.io/instance"];
const RELEASE_NAME: &str = "meta.helm.sh/release-name";

/// Records the Helm release of an object that is about to be applied, since that removes Helm's annotations.
pub(super) fn note_release(state: &mut State, wanted: &Object, live: &Object) -> Decision {
    let release =
        Release::of(live).filter(|release| Release::of(wanted).is_none() && state.releases.insert(release.clone()));
    let event = release.map(|release| Event::of(OBJECTS, "AdoptedFromHelm", release.warning().message().to_owned()));
    Decision::new(()).saved_if(event.is_some()).announcing(event)
}

/// Warns of each release that objects were adopted from, and forgets it once Helm has.
pub fn warn_of_releases(state: &mut State, facts: &ReconcileFacts) -> Step<Decision<Vec<Problem>>> {
    for release in state.releases.clone() {
        if Stop::catch(facts.helm_remembers(&release))? == Ok(false) {
            state.releases.remove(&release);
        }
    }
    Ok(Decision::new(state.releases.iter().map(Release::warning).collect()).saved())
}

impl Release {
    pub fn of(live: &Object) -> Option<Self> {
        // These end up in a selector, and in a command for an admin to paste.
        let name = |text: Option<&str>| text.filter(|text| crate::object::names::is_subdomain(text)).map(str::to_owned);
        let flux = |field| name(live.label(&format!("helm.toolkit.fluxcd.io/{field}")));
        Some(Self {
            namespace: name(live.annotation("meta.helm.sh/release-namespace"))?,
            name: name(live.annotation(RELEASE_NAME))?,
            flux: flux("namespace").zip(flux("name")),
        })
    }

    /// Selects the Secrets in which Helm records the release.
    pub fn selector(&self) -> String {
        format!("owner=helm,name={}", self.name)
    }

    pub fn warning(&self) -> Problem {
        let Self { namespace, name, flux } = self;
        let first = flux.as_ref().map_or_else(String::new, |(namespace, name)| {
            format!("set spec.suspend on HelmRelease {namespace}/{name}, delete it once that is live, and then ")
        });
        let message = format!(
            "Helm release {namespace}/{name} still lists this driver, and `helm uninstall` would delete it; {first}\
             make Helm forget it with `csikeeper takeover {name} -n {namespace}`, which keeps a copy of its record, or \
             with `kubectl delete secret -n {namespace} -l {}`",
            self.selector()
        );
        Problem::new(Reason::HelmRelease, message)
    }
}

/// Adds to `body` what keeps Flux or Argo CD, if one of them installed `live`, from pruning it.
pub(crate) fn shield(body: &mut Object, live: &Object) {
    let Some(tool) = live.annotation(ADOPTED_FROM).or_else(|| installer(live)) else { return };
    match tool {
        FLUX => {
            body.set_annotation("kustomize.toolkit.fluxcd.io/prune", "disabled");
            body.set_annotation("kustomize.toolkit.fluxcd.io/reconcile", "disabled");
        }
        ARGO => {
            keep_from_argo(body);
            // Nothing on an object stops Argo CD from applying it, and it would put these back each time they went.
            if let Some(id) = live.annotation(ARGO_TRACKING) {
                body.set_annotation(ARGO_TRACKING, id);
            }
            for key in ARGO_LABELS {
                if let (Some(value), None) = (live.label(key), body.label(key)) {
                    body.set_label(key, value);
                }
            }
        }
        _ => return,
    }
    body.set_annotation(ADOPTED_FROM, tool);
}

/// With label tracking, Argo CD takes every object with an Application's name in its instance label for its own, and
/// prunes it. Charts set that label to the release's name, which an Application often has too.
pub(crate) fn shield_instance_label(body: &mut Object) {
    if ARGO_LABELS.iter().any(|key| body.label(key).is_some()) {
        keep_from_argo(body);
    }
}

fn keep_from_argo(body: &mut Object) {
    add_options(body, "argocd.argoproj.io/sync-options", &["Prune=false", "Delete=false"]);
    add_options(body, "argocd.argoproj.io/compare-options", &["IgnoreExtraneous"]);
}

/// Whether `manager` is the old source, which has applied the object again since it was adopted. Left as an owner, it
/// would keep every field that a later release drops.
pub(crate) fn has_returned(manager: &str, live: &Object) -> bool {
    (manager == "helm" && live.annotation(RELEASE_NAME).is_some())
        || (manager.starts_with(ARGO) && live.annotation(ADOPTED_FROM) == Some(ARGO))
}

fn installer(live: &Object) -> Option<&'static str> {
    if live.annotation(OWNER_KEY).is_some() {
        return None;
    }
    // Charts set the instance label too. Argo CD renders them without making a release.
    let labelled = live.annotation(RELEASE_NAME).is_none() && ARGO_LABELS.iter().any(|key| live.label(key).is_some());
    let mut managers = live.items("/metadata/managedFields").iter().filter_map(|entry| entry["manager"].as_str());
    if live.label("kustomize.toolkit.fluxcd.io/name").is_some() {
        Some(FLUX)
    } else {
        (labelled || live.annotation(ARGO_TRACKING).is_some() || managers.any(|it| it.starts_with(ARGO)))
            .then_some(ARGO)
    }
}

/// Sets options in a list with commas, and keeps the manifest's other ones.
fn add_options(body: &mut Object, key: &str, options: &[&str]) {
    let same = |a: &str, b: &str| a.split('=').next() == b.split('=').next();
    let own = body.annotation(key).unwrap_or_default().split(',').map(str::trim);
    let kept = own.filter(|own| !own.is_empty() && !options.iter().any(|option| same(option, own)));
    let value = kept.chain(options.iter().copied()).collect::<Vec<_>>().join(",");
    body.set_annotation(key, &value);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(labels: &Value, annotations: &Value) -> Object {
        let metadata = json!({"name": "a", "labels": labels, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).try_into().unwrap()
    }

    #[test]
    fn a_manifests_own_sync_options_stay_unless_they_allow_pruning() {
        let key = "argocd.argoproj.io/sync-options";
        let mut body = object(&json!({}), &json!({key: "Prune=confirm, ServerSideApply=true"}));
        shield(&mut body, &object(&json!({"app.kubernetes.io/instance": "app"}), &json!({})));
        assert_eq!(body.annotation(key), Some("ServerSideApply=true,Prune=false,Delete=false"));
    }

    #[test]
    fn a_release_that_flux_installed_is_suspended_first_and_a_bad_name_gives_no_command() {
        let flux = json!({"helm.toolkit.fluxcd.io/name": "disk", "helm.toolkit.fluxcd.io/namespace": "flux"});
        let release =
            |name| Release::of(&object(&flux, &json!({RELEASE_NAME: name, "meta.helm.sh/release-namespace": "n"})));
        assert!(release("r").unwrap().warning().message().contains("spec.suspend on HelmRelease flux/disk"));
        assert_eq!(release("r; true"), None);
    }
}
