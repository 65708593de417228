//! What the commands share about PmemCSIDeployment.

use anyhow::Result;
use csikeeper_core::model::kind::CRD;
use csikeeper_core::{Context, Object};
use csikeeper_pmem::{IMAGE_KEY, PmemCsiDeployment};
use csikeeper_runtime::Serving;
use csikeeper_runtime::client::Api;
use kube::Resource;

use crate::cluster::{self, explain};
use crate::install;
use crate::output::{self, Format};

#[derive(clap::Args, Default)]
pub(crate) struct Defaults {
    /// The driver image of a PmemCSIDeployment that names none; `self` is the operator's own [default: PMEM-CSI v1.1.0]
    #[arg(long, value_name = "IMAGE", value_parser = cluster::image)]
    pmem_image: Option<String>,
    /// The namespace for the objects of a new PmemCSIDeployment [default: the operator's]
    #[arg(long, value_name = "NAMESPACE", value_parser = cluster::namespace)]
    pmem_namespace: Option<String>,
}

impl Defaults {
    pub(crate) fn serving(&self) -> Serving {
        let mut serving = Serving::default();
        serving.optional = true;
        serving.namespace.clone_from(&self.pmem_namespace);
        serving.defaults.extend(self.pmem_image.clone().map(|image| (IMAGE_KEY.to_owned(), image)));
        serving
    }

    /// The same defaults, as flags of `run`.
    pub(crate) fn flags(&self) -> Vec<String> {
        let image = self.pmem_image.iter().map(|image| format!("--pmem-image={image}"));
        image.chain(self.pmem_namespace.iter().map(|namespace| format!("--pmem-namespace={namespace}"))).collect()
    }

    /// Takes what is unset from the flags of a running operator.
    pub(crate) fn or_flags(self, flags: &[String]) -> Self {
        let value = |name: &str| {
            let joined = flags.iter().find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='));
            joined.or_else(|| flags.iter().skip_while(|flag| *flag != name).nth(1).map(String::as_str)).map(Into::into)
        };
        Self {
            pmem_image: self.pmem_image.or_else(|| value("--pmem-image")),
            pmem_namespace: self.pmem_namespace.or_else(|| value("--pmem-namespace")),
        }
    }

    /// The context in which an operator with these defaults renders a PmemCSIDeployment.
    pub(crate) fn applied_to(&self, context: &Context) -> Context {
        let (serving, mut context) = (self.serving(), context.clone());
        context.namespace = serving.namespace.unwrap_or(context.namespace);
        context.defaults = serving.defaults;
        context
    }
}

pub(crate) fn is_deployment(object: &Object) -> bool {
    object.is(&PmemCsiDeployment::group(&()), &PmemCsiDeployment::kind(&()))
}

pub(crate) fn print_definition(format: Format) -> Result<()> {
    output::print(&[csikeeper_pmem::definition()?.into()], format)
}

/// The CRD, if `install --pmem` has applied it. Any other is the PMEM-CSI operator's, and not ours to remove.
pub(crate) async fn installed_definition(api: &Api) -> Result<Option<Object>> {
    let definition = csikeeper_pmem::definition()?;
    let live = api.get(&CRD, &definition.id()).await.map_err(explain)?;
    let mut managers = live.iter().flat_map(|live| live.items("/metadata/managedFields"));
    Ok(managers.any(|entry| entry["manager"] == install::MANAGER).then_some(definition))
}
