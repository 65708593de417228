//! From a resource to the objects that are applied for it.

mod classes;
pub(crate) mod context;
pub mod conventions;
mod driver;
pub mod hook;
pub(crate) mod installation;
mod lint;
pub mod observer;
pub(crate) mod operand;
mod plugin;
pub mod settings;
pub(crate) mod snapshot;
mod startup_taint;
pub(crate) mod template;
#[cfg(test)]
mod tests;
pub mod tls;

use self::hook::Hook;
use self::observer::ObservedConfig;
use crate::model::wave::apply_order;
use crate::object::keys::{INJECTORS, PLAIN_TEMPLATE};
use crate::object::{Digest, items_mut, nulls, remove, scope};
use crate::{Context, Object, Operand, Problem};

/// The objects that a resource gives, after its hooks, checked and in the order in which they are applied.
///
/// As in an operator, a namespace in the resource's [`settings`](Operand::settings) wins over the context's.
pub fn render<K: Operand>(resource: &K, context: &Context) -> Result<Vec<Object>, Problem> {
    let mut context = context.clone();
    context.namespace = resource.settings().namespace.unwrap_or(context.namespace);
    render_with(resource, &resource.hooks(), &context)
}

/// As [`render`], in the context's namespace and with these hooks in the place of the resource's own.
pub fn render_with<K: Operand>(resource: &K, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem> {
    let mut objects = build(resource, hooks, context)?;
    if objects.iter().any(is_job) {
        let mut plain = context.clone();
        plain.observed = ObservedConfig::default();
        // A patch may need what a setting adds. Its Jobs then get no mark, and every change to them counts.
        mark_jobs(&mut objects, &build(resource, hooks, &plain).unwrap_or_default());
    }
    Ok(objects)
}

fn build<K: Operand>(resource: &K, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem> {
    let settings = resource.settings();
    let mut context = context.clone();
    context.observed = settings::without(&context.observed, &settings.ignore_cluster_settings);
    let mut objects = resource.objects(&context.restricted_to(&resource.inputs()))?;
    let of_settings = |problem: Problem| {
        let preface = "this spec gives an invalid setting. In the words of a StorageDriver:";
        if K::conventions().settings_in_spec {
            problem
        } else {
            Problem::new(problem.reason(), format!("{preface} {problem}"))
        }
    };
    settings.rollout.check().map_err(of_settings)?;

    scope::assign_namespace(&mut objects, &context.namespace);
    let owner = format!("{}/{}", K::kind(&()), resource.meta().name.as_deref().unwrap_or_default());
    settings::apply(&mut objects, &owner, &settings, &context.observed)?;
    let mut objects = finish(objects, hooks, &context)?;
    // Everything that is not rendered gets pruned, so a slip here would be an uninstall.
    if objects.is_empty() {
        let remedy = K::conventions().if_settable("; to uninstall, set managementState: Removed");
        return Err(Problem::invalid(format!("the spec gives no objects{remedy}")));
    }
    if let Some(taint) = &settings.startup_taint {
        startup_taint::tolerate(&mut objects, taint, resource.meta().name.as_deref().unwrap_or_default())
            .map_err(of_settings)?;
    }
    tls::check(settings.tls.map(|spec| tls::in_namespace(spec, &context.namespace)).as_ref(), &objects)
        .map_err(of_settings)?;
    Ok(objects)
}

fn finish(mut objects: Vec<Object>, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem> {
    // Hooks see complete objects, and what they add is completed in turn.
    let complete = |objects: &mut [Object]| {
        scope::assign_namespace(objects, &context.namespace);
        objects.iter_mut().for_each(leave_to_others);
    };
    complete(&mut objects);
    for (hook, position) in hooks.iter().zip(1..) {
        hook.run(position, &mut objects, context)?;
    }
    complete(&mut objects);
    settings::rewrite(&mut objects, &context.observed)?;
    lint::check(&objects, context.chart.as_deref().unwrap_or_default())?;
    objects.sort_by_cached_key(|object| (apply_order(object), object.id()));
    Ok(objects)
}

/// Records on each Job what its template is in `plain`, which was rendered with no cluster setting.
fn mark_jobs(objects: &mut [Object], plain: &[Object]) {
    for job in objects.iter_mut().filter(|object| is_job(object)) {
        if let Some(template) = plain.iter().find(|other| other.id() == job.id()).and_then(Object::pod_template) {
            job.set_annotation(PLAIN_TEMPLATE, &Digest::of(template).short(32));
        }
    }
}

fn is_job(object: &Object) -> bool {
    object.is("batch", "Job")
}

/// Drops the fields that the API server or a controller fills in. Applying them would fail, or start a fight.
pub(crate) fn leave_to_others(object: &mut Object) {
    let injected = INJECTORS.iter().any(|key| object.annotation(key).is_some());
    let is_job = is_job(object);
    let json = object.json_mut();

    remove(json, "status");
    if let Some(metadata) = json.get_mut("metadata") {
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"] {
            remove(metadata, field);
        }
    }
    if json["aggregationRule"].is_object() {
        remove(json, "rules");
    }
    // A finished Job that deletes itself would be repaired, and so run again without end.
    json.get_mut("spec").filter(|_| is_job).and_then(|spec| remove(spec, "ttlSecondsAfterFinished"));
    if injected {
        for config in items_mut(json, "/webhooks").filter_map(|webhook| webhook.get_mut("clientConfig")) {
            remove(config, "caBundle");
        }
        json.pointer_mut("/spec/conversion/webhook/clientConfig").and_then(|config| remove(config, "caBundle"));
    }
    nulls::settle(object);
}
