//! The software bill of materials.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use csikeeper_testkit::{cargo, command};
use serde_json::{Value, json};

use crate::OPERATOR;

/// Lists the crates that are linked into the binary on this platform. The lockfile also has those of tests, of macros
/// and of other platforms.
pub(super) fn bill(version: &str) -> Result<Value> {
    let mut tree = cargo::command("tree");
    tree.args(["--package", OPERATOR, "--edges=normal,no-proc-macro", "--prefix=none", "--format={l}|{p}|"]);
    let tree = command::output(&mut tree)?;
    // The first line is the binary's own.
    let crates = tree.lines().skip(1).map(|line| {
        let (licence, package) = line.split_once('|')?;
        let (name, rest) = package.split_once(" v")?;
        Some((name, rest.split([' ', '|']).next()?, licence))
    });
    let crates: BTreeSet<_> = crates.collect::<Option<_>>().context("`cargo tree` has printed an unexpected line")?;
    let components: Value = crates.into_iter().map(|it| component("library", it)).collect();
    let own = component("application", (OPERATOR, version, env!("CARGO_PKG_LICENSE")));
    Ok(
        json!({"bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1, "metadata": {"component": own}, "components": components}),
    )
}

fn component(type_: &str, (name, version, licence): (&str, &str, &str)) -> Value {
    // Old crates write a slash for OR.
    let licence = licence.split('/').map(str::trim).collect::<Vec<_>>().join(" OR ");
    let purl = format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"));
    json!({"type": type_, "bom-ref": purl, "name": name, "version": version, "purl": purl, "licenses": [{"expression": licence}]})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bill_has_what_the_binary_links_and_nothing_that_only_tests_use() {
        let bill = bill("1.0.0").unwrap();
        let find = |name: &str| bill["components"].as_array().unwrap().iter().find(|it| it["name"] == name);
        assert_eq!(find("tokio").unwrap()["licenses"][0]["expression"], "MIT");
        assert_eq!(find("csikeeper-core").unwrap()["version"], env!("CARGO_PKG_VERSION"));
        assert!(find("proptest").is_none() && find("csikeeper-testkit").is_none() && find("serde_derive").is_none());
    }
}
