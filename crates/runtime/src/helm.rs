//! Running the real `helm` to fetch and render a chart.
//!
//! This is public only for the `csikeeper` command: nothing here is an interface for other programs.

mod archive;
mod fetch;
mod lookup;
mod process;

use std::path::PathBuf;
use std::time::Duration;

use csikeeper_core::chart::{Capabilities, Contents, Inputs, unavailable, values};
use csikeeper_core::{Problem, manifest};
use tokio::sync::Semaphore;

pub use self::lookup::Lookup;
pub use self::process::Helm;
pub use crate::cluster::capabilities::CapabilityReader;

const RENDER_TIME: Duration = Duration::from_secs(30);

/// Templates can take all the memory that they are allowed, so one chart is rendered at a time.
static RENDERING: Semaphore = Semaphore::const_new(1);

/// Who runs Helm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// The operator, whose container would be killed with a child that takes too much.
    Operator,
    /// A command on a person's machine.
    Command,
}

/// A chart's archive, in the folder of the [`Helm`] that has fetched it.
pub struct Chart {
    path: PathBuf,
    /// What its files say.
    pub contents: Contents,
    /// Its SHA-256, as `sha256:HEX`.
    pub digest: String,
}

impl Helm {
    /// Whether it is Helm 3. A later Helm that looks up objects takes the cluster's version and APIs, whatever it is told.
    pub async fn is_version_3(&self) -> Result<bool, Problem> {
        let version = self.run(self.command(["version", "--short"]), "", RENDER_TIME).await;
        Ok(version.map_err(unavailable)?.starts_with("v3"))
    }

    /// The chart's objects, hooks and CRDs, as for a first install. Without `lookup`, that function finds nothing.
    pub async fn template(
        &self,
        chart: &Chart,
        inputs: &Inputs,
        capabilities: &Capabilities,
        lookup: Option<&Lookup>,
    ) -> Result<String, Problem> {
        let Contents { name, version, has_outside_schema, .. } = &chart.contents;
        let fail =
            |cause: String| unavailable(format!("chart {name} {version} cannot be rendered: {}", inputs.mask(&cause)));
        let mut command = self.command(["template", "--include-crds", "--skip-tests", "--values=-"]);
        command.arg(format!("--namespace={}", inputs.namespace));
        command.args(capabilities.kube_version.iter().map(|version| format!("--kube-version={version}")));
        command.args(capabilities.api_versions.iter().map(|api| format!("--api-versions={api}")));
        command
            .args(values::large_numbers(&inputs.values, &inputs.secret).iter().map(|number| format!("--set={number}")));
        // Such a schema would have Helm request any address from inside the cluster, or read the operator's token.
        command.args((*has_outside_schema && self.caller == Caller::Operator).then_some("--skip-schema-validation"));
        if let Some(lookup) = lookup {
            command
                .arg("--dry-run=server")
                .arg("--kubeconfig")
                .arg(self.write("kubeconfig", lookup.kubeconfig()).map_err(fail)?);
            // Helm 4 then also checks whose the live objects are, and validates against the cluster.
            if !self.is_version_3().await? {
                command.args(["--take-ownership", "--disable-openapi-validation"]);
            }
        }
        command.arg("--").arg(&inputs.release).arg(&chart.path);
        let values = manifest::to_yaml(&inputs.values.clone().into()).map_err(|error| fail(error.to_string()))?;
        let _turn = RENDERING.acquire().await;
        self.run(command, &values, RENDER_TIME).await.map_err(fail)
    }
}
