//! A write that takes something away and is not answered, as it affects the other resources.

use std::time::Duration;

use csikeeper_testkit::proxy::{Exchange, Fault, Request};
use serde_json::json;

use super::crew::Crew;
use crate::driver::Driver;
use crate::world::{list, until};

const LATE: Duration = Duration::from_secs(4);

/// Whether it is an apply of the object. The patch that takes over the edited fields before it takes nothing away.
fn writes(request: &Request, object: &str) -> bool {
    request.is_write() && request.query.contains("force=true") && request.path.ends_with(object)
}

#[test]
fn a_write_that_hangs_delays_only_the_repairs_that_count_on_its_object() {
    let mut world = world!(ControlPlane);
    let (lender, mut borrower) = (Driver::new("lender"), Driver::new("borrower").without("ClusterRole"));
    borrower.object("ClusterRoleBinding")["roleRef"]["name"] = json!("lender-controller");
    lender.install(&world);
    borrower.install(&world);
    world.stop();
    let mut crew = Crew::new(world.cluster());

    // Each of these edits is undone by a write that takes a right away.
    let (role, binding) = ("clusterroles/lender-controller", "clusterrolebindings/borrower-controller");
    let widen_role = |role: &str| {
        let rule = json!({"apiGroups": [""], "resources": ["services"], "verbs": ["get"]});
        let rules = [list(&world.get(role)["rules"]), &[rule]].concat();
        world.patch(role, &json!({"rules": rules}));
    };
    let widen_binding = || {
        let subjects = [list(&world.get(binding)["subjects"]), &[json!({"kind": "User", "name": "guest"})]].concat();
        world.patch(binding, &json!({"subjects": subjects}));
    };
    let sent = |crew: &Crew, object: &str| -> Exchange {
        let find = || crew.proxy().log().into_iter().find(|exchange| writes(&exchange.request, object));
        until(find, Option::is_some).unwrap()
    };

    let unrelated = "/roles/lender-controller";
    crew.restart(|proxy| proxy.inject(move |request| writes(request, unrelated).then_some(Fault::Hang)));
    widen_role("role lender-controller -n lender");
    sent(&crew, unrelated);
    widen_binding();
    world.wait(binding, |live| list(&live["subjects"]).len() == 1);
    assert!(!crew.log().contains("timed out"), "{}", crew.log());

    crew.restart(|proxy| proxy.inject(move |request| writes(request, role).then_some(Fault::Delay(LATE))));
    widen_role(role);
    let first = sent(&crew, role);
    widen_binding();
    assert!(sent(&crew, binding).time >= first.time + LATE);
}
