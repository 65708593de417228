//! The flags of `import` that are about a chart.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use csikeeper_core::api::ImportRecord;
use csikeeper_core::chart::{Access, Login, values};

use crate::chart::Target;
use crate::input::{self, shown};

const PASSWORD: &str = "CSIKEEPER_CHART_PASSWORD";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Charts")]
pub(super) struct Flags {
    #[command(flatten)]
    pub(super) own: Own,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[group(id = "of_chart")]
pub(super) struct Own {
    /// Render this chart with Helm: a name in --repo, an oci:// address, a folder or an archive
    #[arg(long, value_name = "REF")]
    chart: Option<String>,
    /// The chart's repository
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The chart's exact version [default: the one that the file records, else the newest]
    #[arg(long)]
    pub(super) version: Option<String>,
    /// The SHA-256 that the chart's archive must have
    #[arg(long, value_name = "sha256:HEX")]
    digest: Option<String>,
    /// The release's name, from which charts derive the names of their objects [default: the chart's name]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// A file of values, or - for standard input; can be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value, as for Helm; can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A value that stays a string; can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Write spec.chart, which the operator renders, instead of spec.manifests
    #[arg(long)]
    pub(super) as_chart: bool,
    /// The repository's user, whose password is in `$CSIKEEPER_CHART_PASSWORD`
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// The PEM certificate of the authority that signed the repository's certificate
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Reach an oci:// registry without TLS
    #[arg(long)]
    plain_http: bool,
}

impl Flags {
    /// What a file has recorded, as these flags change it.
    pub(super) fn over(&self, earlier: &ImportRecord) -> Result<ImportRecord> {
        let (own, target, mut record) = (&self.own, &self.target, earlier.clone());
        let is_address = |chart: &String| {
            chart.contains('/') || (earlier.chart.as_ref() != Some(chart) && Path::new(chart).exists())
        };
        record.repository.take_if(|_| own.chart.as_ref().is_some_and(is_address));
        // A tag in the address is the version.
        record.version.take_if(|_| {
            own.chart.as_ref().is_some_and(|chart| chart.rsplit('/').next().is_some_and(|name| name.contains(':')))
        });
        let fields = [
            (&mut record.chart, &own.chart),
            (&mut record.repository, &own.repo),
            (&mut record.version, &own.version),
            (&mut record.release_name, &own.release),
            (&mut record.username, &own.username),
            (&mut record.ca_file, &own.ca_file),
            (&mut record.kube_version, &target.kube_version),
        ];
        for (field, flag) in fields {
            *field = flag.clone().or(field.take());
        }
        let version =
            |record: &ImportRecord| record.version.as_ref().map(|version| version.trim_start_matches('v').to_owned());
        let is_same = record.chart == earlier.chart && version(&record) == version(earlier);
        record.digest = own.digest.clone().or(record.digest.take().filter(|_| is_same));
        (record.plain_http, record.offline) = (record.plain_http || own.plain_http, record.offline || target.offline);
        if !target.api_versions.is_empty() {
            record.api_versions.clone_from(&target.api_versions);
        }
        for path in &own.values {
            let bytes = if path.as_os_str() == "-" { input::read_standard_input()? } else { input::read_file(path)? };
            values::merge(&mut record.values, values::read(&shown(path), &bytes).map_err(|cause| anyhow!(cause))?);
        }
        for (flag, texts) in [("--set", &own.set), ("--set-string", &own.set_string)] {
            for (text, position) in texts.iter().zip(1..) {
                let done = values::set(&mut record.values, text, flag == "--set");
                done.map_err(|cause| anyhow!("{flag} number {position}: {cause}"))?;
            }
        }
        Ok(record)
    }
}

/// Adds the login and the authority that the record names.
pub(super) fn add_access(access: &mut Access, record: &ImportRecord) -> Result<()> {
    if let Some(username) = record.username.clone() {
        let password = std::env::var(PASSWORD).unwrap_or_default();
        ensure!(!password.is_empty(), "the repository's user is {username:?}; put the password in {PASSWORD}");
        access.login = Some(Login { username, password });
    }
    if let Some(path) = &record.ca_file {
        access.authority = Some(input::read_file(path.as_ref()).context("--ca-file")?);
    }
    access.plain_http |= record.plain_http;
    Ok(())
}
