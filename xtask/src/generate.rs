//! The committed files that are made from what the operator's binary prints.

mod chart;
mod commands;
mod document;
mod reference;
mod values;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use csikeeper_testkit::{cargo, command};
use serde_json::Value;

use self::document::Document;
use crate::{OPERATOR, image};

const NOTICE: &str = "Written by `cargo xtask generate`. Do not edit.";
const DEFINITION: &str = "CustomResourceDefinition";

pub(crate) fn run(check: bool) -> Result<()> {
    let operator = cargo::build(OPERATOR)?;
    let print = |line: &str| command::output(Command::new(&operator).args(line.split(' ')));
    let install = format!("install --dry-run --image {}", image::DEFAULT_TAG);
    let (definitions, pmem) = (print("crds")?, print("crds --pmem")?);
    let listed: Value = serde_json::from_str(&print(&format!("{install} --pmem -o json"))?)?;
    let objects = listed["items"].as_array().context("`install` printed no list")?;

    // The Namespace is in neither package: removing one would delete the drivers and the stored state in it.
    let mut own = Document::split(&print(&install)?);
    own.retain(|object| !["Namespace", DEFINITION].contains(&object.kind()));

    let alerts = fs::read_to_string(cargo::workspace().join("deploy/alerts.yaml")).context("cannot read the alerts")?;
    let mut files = chart::files(&own, &definitions, &pmem)?;
    files.extend([
        ("deploy/chart/alerts.yaml", format!("# {NOTICE}\n{alerts}")),
        ("deploy/crds.yaml", definitions),
        ("deploy/pmem-crd.yaml", pmem),
        ("deploy/operator.yaml", format!("# {NOTICE}\n{}", Document::join(&own))),
        ("docs/reference/resources.md", reference::page(objects, &values::schema())?),
        ("docs/reference/commands.md", commands::page(&print)?),
        ("docs/reference/causes.md", format!("<!-- {NOTICE} -->\n\n{}", print("why --causes")?)),
    ]);
    files.iter().try_for_each(|(file, content)| update(&cargo::workspace().join(file), content, check))
}

fn update(path: &Path, content: &str, check: bool) -> Result<()> {
    ensure!(!content.trim().is_empty(), "{OPERATOR} printed nothing for {}", path.display());
    if fs::read_to_string(path).is_ok_and(|current| current == content) {
        return Ok(());
    }
    ensure!(!check, "{} is out of date; run `cargo xtask generate` and commit the result", path.display());
    fs::create_dir_all(path.parent().context("the file has no folder")?)?;
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("Wrote {}", path.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_fails_on_a_missing_or_stale_file_and_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("deploy/crds.yaml");
        assert!(update(&path, "old", true).is_err());
        update(&path, "old", false).unwrap();
        update(&path, "old", true).unwrap();
        assert!(update(&path, "new", true).unwrap_err().to_string().contains("cargo xtask generate"));
        assert_eq!(fs::read_to_string(path).unwrap(), "old");
    }
}
