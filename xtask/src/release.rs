//! The files of a release.

mod materials;
mod trial;

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use csikeeper_testkit::{cargo, command, digest, tools};
use serde_json::{Value, json};

use crate::{OPERATOR, image, package};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// `url` is where the files will be downloaded from.
pub(crate) fn run(url: &str, with_trial: bool) -> Result<()> {
    ensure!(url.contains("://"), "--url is {url:?}; give an address such as https://example.com/csikeeper/{VERSION}");
    let metadata = package::metadata()?;
    let target = package::target(&metadata)?;
    let dist = target.join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(&dist)?;
    let file = |suffix: &str| dist.join(format!("{OPERATOR}-{VERSION}{suffix}"));

    package::run(true)?;
    for (name, version) in package::published(&metadata) {
        let name = format!("{name}-{version}.crate");
        fs::copy(target.join("package").join(&name), dist.join(name))?;
    }
    let built = image::build(image::DEFAULT_TAG, false, Some(file(".oci.tar")))?;
    image::build(&format!("{}-helm", image::DEFAULT_TAG), true, Some(file("-helm.oci.tar")))?;
    let archive = file(&format!("-linux-{}.tar.gz", tools::architecture()));
    pack(&built.binary, &archive)?;
    command::output(tools::helm()?.arg("package").arg(cargo::workspace().join("deploy/chart")).arg("-d").arg(&dist))?;
    // JSON is YAML too, and krew asks for that extension.
    fs::write(dist.join("krew.yaml"), format!("{:#}\n", krew(url, &archive)?))?;
    fs::write(file(".cdx.json"), format!("{:#}\n", materials::bill(VERSION)?))?;
    write_checksums(&dist)?;
    eprintln!("The release is in {}", dist.display());

    if with_trial { trial::run(&built.archive, &file(".tgz"), VERSION) } else { Ok(()) }
}

/// The same binary gives the same archive.
fn pack(binary: &Path, archive: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "--mtime=@0", "-czf"]).arg(archive);
    tar.arg("-C").args(binary.parent()).arg(OPERATOR).arg("-C").arg(cargo::workspace()).arg("LICENSE");
    command::output(&mut tar).map(drop)
}

fn krew(url: &str, archive: &Path) -> Result<Value> {
    let platform = json!({
        "selector": {"matchLabels": {"os": "linux", "arch": tools::architecture()}},
        "uri": format!("{}/{}", url.trim_end_matches('/'), archive.file_name().unwrap_or_default().display()),
        "sha256": digest::sha256(&fs::read(archive)?),
        "bin": OPERATOR,
    });
    Ok(json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": OPERATOR},
        "spec": {
            "version": format!("v{VERSION}"),
            "shortDescription": "Manage CSI drivers, and explain stuck volumes",
            "description": "Installs, upgrades, repairs and removes any CSI driver, and finds out why a pod is stuck on storage.",
            "platforms": [platform],
        },
    }))
}

/// In the form that `sha256sum --check` reads.
fn write_checksums(dist: &Path) -> Result<()> {
    let mut names = fs::read_dir(dist)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    let mut lines = String::new();
    for name in names {
        writeln!(lines, "{}  {}", digest::sha256(&fs::read(dist.join(&name))?), name.display())?;
    }
    Ok(fs::write(dist.join("SHA256SUMS"), lines)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksums_and_the_krew_manifest_are_those_of_the_archive() {
        let (build, dist) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (binary, archive) = (build.path().join(OPERATOR), dist.path().join("a.tar.gz"));
        fs::write(&binary, "a program").unwrap();
        pack(&binary, &archive).unwrap();
        write_checksums(dist.path()).unwrap();
        let run = |program: &str, args: &[&str]| command::output(Command::new(program).args(args).current_dir(&dist));
        assert_eq!(run("sha256sum", &["--check", "SHA256SUMS"]).unwrap(), "a.tar.gz: OK\n");
        assert_eq!(run("tar", &["-tf", "a.tar.gz"]).unwrap(), "csikeeper\nLICENSE\n");

        let platform = krew("https://example.com/v1/", &archive).unwrap()["spec"]["platforms"][0].take();
        assert_eq!(platform["uri"], "https://example.com/v1/a.tar.gz");
        assert!(run("sha256sum", &["a.tar.gz"]).unwrap().starts_with(platform["sha256"].as_str().unwrap()));
    }
}
