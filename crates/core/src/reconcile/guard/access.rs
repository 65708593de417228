//! The accounts, roles, bindings and other supporting objects that storage pods use.
//!
//! The spec answers for its own workloads, so those may lose any right but one that they are known to need. It says
//! nothing of pods of an older template or of another driver, so those lose no account and no binding.

use std::collections::BTreeSet;

use super::change::{Change, Scope, is_named_by_pods};
use super::drivers::{self, Source};
use super::loss::Loss;
use super::stranding::Stranding;
use crate::model::content::references;
use crate::model::kind::RBAC_VERSION;
use crate::model::kind::SERVICE_ACCOUNT;
use crate::model::provider::{Provider, Service};
use crate::model::rbac::{self, Grant};
use crate::model::sidecars;
use crate::model::workload;
use crate::model::workload::account_of;
use crate::object::items;
use crate::object::keys::RBAC_GROUP;
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::{Entry, State};
use crate::{Object, ObjectId};

/// Which rights a workload is taken to need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Needs {
    /// Those that its standard sidecars cannot work without.
    Known,
    /// Also at least one binding, since what the driver's own containers need cannot be seen.
    Possible,
}

/// The accounts that the live binding has and `binding` lacks, and that must stay in it for now. Holding the update
/// instead would deadlock a renamed account, whose new pods need the binding as much as its old ones.
pub(crate) fn accounts_to_keep(
    request: &Request,
    state: &State,
    binding: &Object,
    facts: &ReconcileFacts,
) -> Step<Vec<ObjectId>> {
    let id = binding.id();
    if request.controls.forced || !rbac::is_binding(&id) {
        return Ok(Vec::new());
    }
    let live: Vec<ObjectId> = match facts.managed(binding.api_version(), &id)? {
        Some(managed) => managed.accounts.to_vec(),
        None if request.settings.adopt || state.uid(&id).is_some() => {
            facts.watched(binding.api_version(), &id)?.iter().flat_map(|live| rbac::accounts(live.json())).collect()
        }
        None => Vec::new(),
    };
    let mut kept = Vec::new();
    for account in live.into_iter().filter(|account| !rbac::binds(binding, account)) {
        if !other_users(request, state, &account, facts)?.is_empty() {
            kept.push(account);
        }
    }
    Ok(kept)
}

/// What is stranded if the spec's own workloads lose their account, a right, or an object that their pods need.
pub(super) fn of_the_spec(
    request: &Request,
    state: &State,
    (change, needs): (&Change<'_>, Needs),
    facts: &ReconcileFacts,
) -> Step<Option<Stranding>> {
    let (desired, deleted): (Vec<&Object>, &[ObjectId]) = match change.scope {
        Scope::Write(_) if change.ids().any(|id| id.group == RBAC_GROUP || is_named_by_pods(&id)) => {
            (facts.revision(state.target.as_ref())?.iter().flat_map(|target| &target.objects).collect(), &change.gone)
        }
        // What a revision drops stays while it is needed, so that is judged when it is pruned.
        Scope::Revision if state.inventory.iter().any(|entry| entry.id().group == RBAC_GROUP) => {
            (change.put.clone(), &[])
        }
        _ => return Ok(None),
    };
    for object in desired.iter().copied().filter(|object| workload::is_workload(object)) {
        let (id, account) = (object.id(), account_of(object));
        if deleted.contains(&account) {
            let holders = format!("the pods of {id}");
            return Ok(Some(Stranding { what: change.to_string(), holders, until: "the spec no longer names it" }));
        }
        let Some(source) = Source::of(object, true) else { continue };
        let (what, lost) = if deleted.iter().any(|gone| requires(object, gone)) {
            (format!("{change}, which {id} needs,"), source.provider.services.iter().copied().collect())
        } else {
            let lost = lose_rights(state, (object, &desired), (deleted, needs), facts)?;
            (format!("leaving {account} without rights that {id} needs"), lost)
        };
        if lost.is_empty() {
            continue;
        }
        let drivers = drivers::names(request, state, (std::slice::from_ref(&source), &desired), facts)?;
        let served = drivers.iter().map(String::as_str).filter(|driver| source.serves(driver, &drivers));
        for driver in served.chain([""]) {
            for &service in lost.iter().filter(|it| driver.is_empty() == (**it == Service::SnapshotController)) {
                let holders = Loss { driver, service: Some(service), nodes: None }.holders(state, change, facts)?;
                if !holders.is_empty() {
                    return Ok(Stranding::of(what, holders));
                }
            }
        }
    }
    Ok(None)
}

/// The services that have the rights to work now, and that `object` would provide without them.
fn lose_rights(
    state: &State,
    (object, desired): (&Object, &[&Object]),
    (deleted, needs): (&[ObjectId], Needs),
    facts: &ReconcileFacts,
) -> Step<BTreeSet<Service>> {
    let own: Vec<&Object> = desired.iter().copied().filter(|object| object.group() == RBAC_GROUP).collect();
    // The live rights are read only if the spec's own do not suffice.
    if unusable(object, &own, needs).is_empty() {
        return Ok(BTreeSet::new());
    }
    let before = live_rbac(state, &own, facts)?;
    let stays = |live: &&Object| !deleted.contains(&live.id()) && own.iter().all(|own| own.id() != live.id());
    let after: Vec<&Object> = own.iter().copied().chain(before.iter().copied().filter(stays)).collect();

    // It may take the place of a workload with another account, under its own name or another.
    let mut forerunners = vec![object];
    let is_replaced = |id: &ObjectId| *id == object.id() || desired.iter().all(|wanted| wanted.id() != *id);
    for id in state.inventory.iter().map(Entry::id).filter(|id| workload::is_workload_id(id) && is_replaced(id)) {
        forerunners.extend(facts.live("apps/v1", &id)?.filter(|_| needs == Needs::Known));
    }
    let works = |service: &Service, workload: &&Object| {
        Provider::of(workload.json()).is_some_and(|provider| provider.provides(*service))
            && !unusable(workload, &before, needs).contains(service)
    };
    let mut lost = unusable(object, &after, needs);
    lost.retain(|service| forerunners.iter().any(|workload| works(service, workload)));
    Ok(lost)
}

/// Whether a new pod of the workload could not start without this object.
fn requires(object: &Object, id: &ObjectId) -> bool {
    let names = |field: &str| object.pod_template().is_some_and(|template| template["spec"][field] == *id.name);
    match id.kind.as_str() {
        "PriorityClass" => names("priorityClassName"),
        "RuntimeClass" => names("runtimeClassName"),
        _ => references(object).iter().any(|reference| reference.required && reference.id == *id),
    }
}

/// The workloads outside the spec that would lose their account, or a right, to this write.
pub(super) fn of_others(
    request: &Request,
    state: &State,
    change: &Change<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<Stranding>> {
    let Some(id) = change.ids().next() else { return Ok(None) };
    let accounts: BTreeSet<ObjectId> = match (&change.scope, change.put.first()) {
        _ if SERVICE_ACCOUNT.is_of(&id) => return Ok(Stranding::of(change, other_users(request, state, &id, facts)?)),
        _ if id.group != RBAC_GROUP => return Ok(None),
        (Scope::Write(Some(live)), Some(body)) => {
            rbac::accounts(live.json()).filter(|it| !rbac::binds(body, it)).collect()
        }
        _ => bound_accounts(state, facts)?,
    };
    let mut holders = Vec::new();
    for account in accounts {
        let users = other_users(request, state, &account, facts)?;
        if users.is_empty() {
            continue;
        }
        let before = live_rbac(state, &[], facts)?;
        let after: Vec<&Object> =
            before.iter().copied().filter(|live| live.id() != id).chain(change.put.clone()).collect();
        let left = rbac::grants(&after, &account);
        if !rbac::grants(&before, &account).into_iter().all(|grant| is_covered(grant, &left)) {
            holders.extend(users);
        }
    }
    Ok(Stranding::of(change, holders))
}

/// The pods that run as the account and that the spec does not answer for, by their workloads. They are those of an
/// older template of ours, and those of another driver that is in use.
fn other_users(request: &Request, state: &State, account: &ObjectId, facts: &ReconcileFacts) -> Step<Vec<String>> {
    let target = facts.revision(state.target.as_ref())?;
    let mut users = Vec::new();
    for (id, view) in facts.workloads_in(account.namespace.as_deref().unwrap_or_default())? {
        let is_ours = state.inventory.iter().any(|entry| entry.id() == *id);
        let is_current = |object: &Object| object.id() == *id && account_of(object) == *account;
        let is_passed_over = if is_ours {
            // A removal has waited for our pods, and a plan takes them to have been replaced.
            state.removing || request.is_plan() || target.is_some_and(|target| target.objects.iter().any(is_current))
        } else {
            view.provider.services.is_empty()
        };
        if is_passed_over {
            continue;
        }
        let is_used = view.account == account.name
            || facts
                .pods_of(id)?
                .iter()
                .any(|pod| pod.account == account.name && pod.node.is_some() && pod.lingers(&request.clock));
        if is_used && (is_ours || is_in_use(&view.provider, facts)?) {
            users.push(format!("the pods of {id}"));
        }
    }
    Ok(users)
}

/// Whether volumes or snapshots depend on someone else's workload. A controller that names no driver and has no known
/// sidecar is just an application.
fn is_in_use(provider: &Provider, facts: &ReconcileFacts) -> Step<bool> {
    if provider.provides(Service::SnapshotController) && !facts.storage.snapshots()?.is_empty() {
        return Ok(true);
    }
    let known = drivers::known(facts)?;
    let mut served: Vec<String> = known.iter().filter(|driver| provider.names(driver)).map(|it| (*it).into()).collect();
    if served.is_empty()
        && provider.services.iter().any(|it| !matches!(it, Service::Controller | Service::SnapshotController))
    {
        served = known.into_iter().map(Into::into).collect();
    }
    if served.is_empty() {
        return Ok(false);
    }
    let mounts = drivers::mounts_of(&served, facts)?;
    Ok(!mounts.volumes.is_empty()
        || mounts.pods().next().is_some()
        || !facts.storage.dependents_of(&served)?.is_empty())
}

/// The services of a workload that cannot work with only these roles and bindings.
fn unusable(object: &Object, rbac: &[&Object], needs: Needs) -> BTreeSet<Service> {
    let account = account_of(object);
    let has_role = |binding: &Object| rbac.iter().any(|role| role.id() == rbac::role_of(binding));
    if needs == Needs::Possible && !rbac.iter().any(|binding| rbac::binds(binding, &account) && has_role(binding)) {
        return Provider::of(object.json()).into_iter().flat_map(|provider| provider.services).collect();
    }
    let grants = rbac::grants(rbac, &account);
    let lacks = |sidecar: &_| rbac::needs(sidecar).iter().any(|need| need.vital && !need.is_met(&grants));
    sidecars::of(object).filter(lacks).filter_map(|sidecar| Service::of(sidecar.role)).collect()
}

/// The live roles and bindings of the inventory, and the roles that those bindings and the `desired` ones name.
fn live_rbac<'a>(state: &State, desired: &[&Object], facts: &'a ReconcileFacts) -> Step<Vec<&'a Object>> {
    let mut ids: BTreeSet<ObjectId> =
        state.inventory.iter().map(Entry::id).filter(|id| id.group == RBAC_GROUP).collect();
    for id in ids.clone().iter().filter(|id| rbac::is_binding(id)) {
        ids.extend(facts.live(RBAC_VERSION, id)?.map(rbac::role_of));
    }
    ids.extend(desired.iter().copied().filter(|object| rbac::is_binding(&object.id())).map(rbac::role_of));
    let mut objects = Vec::new();
    for id in &ids {
        objects.extend(facts.live(RBAC_VERSION, id)?);
    }
    Ok(objects)
}

/// The accounts that the resource's live bindings name.
fn bound_accounts(state: &State, facts: &ReconcileFacts) -> Step<BTreeSet<ObjectId>> {
    let mut accounts = BTreeSet::new();
    for id in state.inventory.iter().map(Entry::id).filter(rbac::is_binding) {
        accounts.extend(facts.managed(RBAC_VERSION, &id)?.iter().flat_map(|binding| binding.accounts.iter().cloned()));
    }
    Ok(accounts)
}

/// Whether each right of a rule is in one of the others.
fn is_covered((rule, namespace): Grant<'_>, others: &[Grant<'_>]) -> bool {
    let has = |other: &serde_json::Value, field: &str, wanted| {
        items(&other[field]).iter().any(|it| it == wanted || it == "*")
    };
    let grants = |group, resource, verb| {
        others.iter().any(|(other, place)| {
            (place.is_none() || *place == namespace)
                && (other["resourceNames"].is_null() || other["resourceNames"] == rule["resourceNames"])
                && has(other, "apiGroups", group)
                && has(other, "resources", resource)
                && has(other, "verbs", verb)
        })
    };
    let each = |field: &str| items(&rule[field]).iter();
    each("apiGroups")
        .all(|group| each("resources").all(|resource| each("verbs").all(|verb| grants(group, resource, verb))))
}
