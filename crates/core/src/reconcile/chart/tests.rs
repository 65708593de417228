use serde_json::json;

use super::*;
use crate::chart::Rendering;
use crate::object::base64;
use crate::reconcile::scenario::*;

fn spec(version: &str) -> ChartSpec {
    ChartSpec::new("oci://example.com", "disk", version)
}

fn secret(data: &Value) -> Object {
    let data: BTreeMap<_, _> =
        data.as_object().unwrap().iter().map(|(key, value)| (key, base64::encode(value.as_str().unwrap()))).collect();
    with(&namespaced("v1", "Secret", "login"), &json!({"data": data}))
}

/// Renders a chart that gives this password and a fresh key, and accepts the result if it is to be.
fn render(scenario: &mut Scenario, version: &str, password: &str, is_accepted: bool) -> (Object, Vec<Problem>) {
    let spec = spec(version);
    scenario.request.settings.chart = Some(spec.clone());
    let order = scenario.ask(|request, state, facts| order(request, state, &spec, facts)).unwrap();
    let output = |key: &str| {
        secret(&json!({"password": password, "key": format!("{key}{}", version.replace('.', ""))})).json().to_string()
    };
    let selection = Rendering([output("first"), output("second")]).select(&order.options).unwrap();
    let rendered = Rendered { contents: Contents::default(), digest: version.into(), apis: BTreeMap::new(), selection };
    let (render, revision) = scenario.ask(|request, state, facts| conclude(request, state, (&order, &rendered), facts));
    let _ = record(&mut scenario.state, &spec, &render);
    scenario.revisions.push(revision.clone());
    let admitted = Revision { id: version.into(), ..(*revision).clone() };
    if is_accepted {
        scenario.state.accept(&admitted);
    }
    let notes = settle(&scenario.request, &mut scenario.state, Some(&admitted).filter(|_| is_accepted)).outcome;
    (revision.objects[0].clone(), notes)
}

#[test]
fn an_adopted_secret_keeps_its_values_until_the_chart_gives_others() {
    let mut scenario = Scenario::new();
    let live = secret(&json!({"password": "real", "key": "live", "extra": "mine"}));
    scenario.objects.push(live.clone());
    // Without `adopt`, a stranger's Secret is not read, and the render that its conflict refuses does not count.
    assert_eq!(
        render(&mut scenario, "1.0.0", "default", false).0,
        secret(&json!({"password": "default", "key": "first100"}))
    );
    scenario.request.settings.adopt = true;
    for version in ["1.0.0", "1.1.0"] {
        let (kept, notes) = render(&mut scenario, version, "default", true);
        assert_eq!(kept, live);
        assert!(notes[0].message().contains("keeps the key extra, key password"), "{notes:?}");
    }
    let changed = secret(&json!({"password": "new", "key": "live", "extra": "mine"}));
    assert_eq!(render(&mut scenario, "1.2.0", "new", true).0, changed);
}

#[test]
fn a_render_stays_while_a_revision_of_it_does_and_a_digest_for_longer() {
    let mut scenario = Scenario::new();
    let stands = |scenario: &Scenario, version| {
        let order = scenario.ask(|request, state, facts| order(request, state, &spec(version), facts)).unwrap();
        (!stored(&scenario.state, &order).is_empty(), order.digest.is_some())
    };
    render(&mut scenario, "1.0.0", "a", true);
    render(&mut scenario, "1.1.0", "a", false);
    render(&mut scenario, "1.2.0", "a", false);
    let found = ["1.0.0", "1.1.0", "1.2.0", "1.3.0"].map(|version| stands(&scenario, version));
    assert_eq!(found, [(true, true), (false, true), (true, true), (false, false)]);
    assert_eq!(scenario.state.chart.source_of(scenario.state.target.as_ref()).unwrap().chart.digest, "1.0.0");
    assert!(!scenario.state.to_json().to_string().contains("first100"));
}
