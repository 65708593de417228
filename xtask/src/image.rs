//! The operator's images: one static binary, with or without Helm beside it.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use csikeeper_testkit::{cargo, image, tools};

use crate::OPERATOR;

pub(crate) const DEFAULT_TAG: &str = concat!("csikeeper:", env!("CARGO_PKG_VERSION"));

pub(crate) struct Built {
    pub(crate) binary: PathBuf,
    pub(crate) archive: PathBuf,
}

/// Builds the operator for release. With no `output`, the archive goes beside the binary.
pub(crate) fn build(tag: &str, with_helm: bool, output: Option<PathBuf>) -> Result<Built> {
    ensure!(cfg!(target_os = "linux"), "the image holds a binary built here, so it needs Linux; use the Dockerfile");
    // Before the build, which takes minutes.
    image::qualify(tag)?;
    let binary = cargo::build_static(OPERATOR)?;
    let libraries = image::libraries(&binary)?;
    ensure!(libraries.is_empty(), "{} should be static, but loads {libraries:?}", binary.display());
    let archive = output.unwrap_or_else(|| binary.with_extension(if with_helm { "helm.tar" } else { "tar" }));
    if with_helm {
        image::with_helm(tag, &binary, &tools::helm_program()?, &archive)?;
    } else {
        image::from_binary(tag, &binary, &archive)?;
    }
    Ok(Built { binary, archive })
}
