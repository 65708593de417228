//! The alert rules, under promtool.

use csikeeper_testkit::{Tier, command, tools};

#[test]
fn promtool_accepts_the_rules_and_each_fires_only_when_it_should() {
    if !Tier::Promtool.available() {
        return;
    }
    let [rules, tests] = ["../../deploy/alerts.yaml", "tests/offline/alerts.yaml"];
    command::output(tools::promtool().unwrap().args(["check", "rules", rules])).unwrap();
    command::output(tools::promtool().unwrap().args(["test", "rules", tests])).unwrap();

    let [rules, tests, manual] =
        [rules, tests, "../../docs/operate/metrics.md"].map(|file| std::fs::read_to_string(file).unwrap());
    let alerts: Vec<&str> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(tests.contains(&format!("- alertname: {alert}\n")), "{alert} has no test");
        assert!(manual.contains(&format!("`{alert}`")), "{alert} is not in the manual");
    }
}
