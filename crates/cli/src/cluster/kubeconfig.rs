//! Choosing the cluster. The pod's own account is used only when nothing names a kubeconfig and there is none, so that
//! a mistake in one cannot turn a command on the cluster that it runs in.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::ByteString;
use kube::Config;
use kube::config::{Cluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::Value;

use super::proxy;
use crate::input::shown;

/// `path` and `context` are the values of the flags.
pub(super) fn load(path: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let files = match path {
        Some(path) => vec![path.to_owned()],
        None => default_files()?,
    };
    if files.is_empty() {
        ensure!(context.is_none(), "there is no kubeconfig in which to look for --context");
        return Config::incluster().map_err(first_line).context("there is no kubeconfig, and no pod's account");
    }

    let mut merged = Kubeconfig::default();
    for file in files {
        let next = Kubeconfig::read_from(&file).and_then(|next| merged.merge(next)).map_err(first_line);
        let flag = if path.is_some() { "--kubeconfig" } else { "the kubeconfig" };
        merged = next.with_context(|| format!("cannot use {flag} {}", shown(&file)))?;
    }
    config(merged, context)
}

/// An error without its causes. A YAML error quotes the file's lines, and those hold keys.
pub(super) fn first_line(error: impl Display) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// As for kubectl, a file of the list may be missing.
fn default_files() -> Result<Vec<PathBuf>> {
    let is_there = |path: &PathBuf| !matches!(path.try_exists(), Ok(false));
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return Ok(env::home_dir().map(|home| home.join(".kube/config")).into_iter().filter(is_there).collect());
    };
    let files: Vec<PathBuf> = env::split_paths(&list).filter(is_there).collect();
    ensure!(!files.is_empty(), "KUBECONFIG is {}, and there is no such file", shown(list.as_ref()));
    Ok(files)
}

/// kube's own loader is not used, because it fails on proxy variables that kubectl accepts.
fn config(file: Kubeconfig, context: Option<&str>) -> Result<Config> {
    let name = context.or(file.current_context.as_deref()).filter(|name| !name.is_empty());
    let name = name.context("the kubeconfig has no current context")?;
    let context = file.contexts.iter().find(|it| it.name == name).and_then(|it| it.context.as_ref());
    let context = context.with_context(|| format!("the kubeconfig has no context {name:?}"))?;
    let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster);
    let cluster = cluster.with_context(|| format!("the kubeconfig has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

    let server = cluster.server.as_deref().and_then(|server| server.parse().ok());
    let mut config =
        Config::new(server.with_context(|| format!("the cluster {:?} has no server's URL", context.cluster))?);
    config.default_namespace = context.namespace.clone().unwrap_or(config.default_namespace);
    config.auth_info = user.and_then(|user| user.auth_info).unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into().map_err(first_line)?);
    }
    config.root_cert = authorities(&cluster).context("cannot read the cluster's certificate authority")?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| env::var(name).ok())?;
    config.tls_server_name = cluster.tls_server_name;
    Ok(config)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    let pem = match (given(&cluster.certificate_authority_data), given(&cluster.certificate_authority)) {
        (Some(data), _) => ByteString::deserialize(Value::from(data.replace(['\r', '\n'], ""))).map_err(first_line)?.0,
        (None, Some(path)) => std::fs::read(&path).with_context(|| shown(path.as_ref()))?,
        (None, None) => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|found| Ok(found.map_err(first_line)?.to_vec()));
    certificates.collect::<Result<_>>().map(Some)
}
