//! Reading a scrape, and holding it against promtool, the alert rules and the manual.

use std::fs;

use anyhow::{Result, ensure};

use crate::{cargo, command, tools};

/// The text of `/metrics`.
#[derive(Clone, Debug)]
pub struct Scrape(pub String);

impl Scrape {
    /// The value of the first series that a selector such as `name{a="b", c="d"}` matches.
    pub fn value(&self, selector: &str) -> Option<f64> {
        let (name, wanted) = split(selector);
        let mut series = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        let found = series.find(|(series, _)| {
            let (own, labels) = split(series);
            own == name && wanted.iter().all(|label| labels.contains(label))
        });
        found?.1.parse().ok()
    }

    /// Fails unless promtool finds nothing wrong, and the manual has every metric.
    pub fn check(&self) -> Result<()> {
        command::pipe(tools::promtool()?.args(["check", "metrics"]), &self.0)?;
        let manual = fs::read_to_string(cargo::workspace().join("docs/operate/metrics.md"))?;
        for name in self.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
            ensure!(manual.contains(&format!("`{name}`")), "docs/operate/metrics.md lacks {name}");
        }
        Ok(())
    }
}

/// Each selector in `deploy/alerts.yaml`, of the webhook's metrics or else of the operator's. One with alternatives
/// (`=~"a|b"`, as its last matcher) is given once for each.
pub fn alert_selectors(of_webhook: bool) -> Result<Vec<String>> {
    let rules = fs::read_to_string(cargo::workspace().join("deploy/alerts.yaml"))?;
    let mut selectors = Vec::new();
    for (start, _) in rules.match_indices("csikeeper_") {
        let rest = &rules[start..];
        let name = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let end = rest.find('}').filter(|_| rest[name..].starts_with('{')).map_or(name, |brace| brace + 1);
        match rest[..end].split_once("=~\"") {
            Some((head, values)) => {
                let values = values.trim_end_matches(['"', '}']).split('|');
                selectors.extend(values.map(|value| format!("{head}=\"{value}\"}}")));
            }
            None => selectors.push(rest[..end].to_owned()),
        }
    }
    selectors
        .retain(|it| (it.starts_with("csikeeper_admission_") || it.starts_with("csikeeper_webhook_")) == of_webhook);
    ensure!(!selectors.is_empty(), "no selector was found in the alert rules");
    Ok(selectors)
}

fn split(series: &str) -> (&str, Vec<&str>) {
    let Some((name, labels)) = series.split_once('{') else { return (series, Vec::new()) };
    (name, labels.trim_end_matches('}').split(',').map(str::trim).collect())
}
