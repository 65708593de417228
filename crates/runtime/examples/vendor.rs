//! A vendor's operator for a resource of their own. It also has the commands `manifests [IMAGE]` and `plan FILE`.

use std::process::ExitCode;

use csikeeper_runtime::api::{Capability, Patch, PluginSpec, Status};
use csikeeper_runtime::conventions::Conventions;
use csikeeper_runtime::hook::{self, Hook, Role};
use csikeeper_runtime::{Context, Input, Installation, Object, Operand, Operator, Options, Problem, Settings};
use csikeeper_runtime::{manifest, probe};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NAME: &str = "acme-operator";

/// An Acme storage array, and the CSI driver for it. The resource's name is the driver's.
#[derive(Clone, Debug, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "acme.example.com", version = "v1", kind = "AcmeArray", status = "Status")]
struct AcmeArraySpec {
    /// The address of the array's management interface.
    endpoint: String,
    /// The admin's own changes to the generated objects.
    #[serde(default)]
    patches: Vec<Patch>,
    #[serde(flatten)]
    settings: Settings,
}

impl Operand for AcmeArray {
    fn conventions() -> Conventions {
        let mut conventions = Conventions::default();
        conventions.settings_in_spec = true;
        conventions
    }

    fn settings(&self) -> Settings {
        self.spec.settings.clone()
    }

    fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem> {
        let mut plugin = PluginSpec::new("example.com/acme-csi:v1");
        plugin.capabilities = vec![Capability::Provision, Capability::Resize];
        plugin.objects(&self.name_any(), context)
    }

    fn hooks(&self) -> Vec<Hook> {
        let endpoint = self.spec.endpoint.clone();
        let array = Hook::pod_template("array", move |template, _| {
            hook::set_flag(hook::container(template, "driver")?, "array", &endpoint);
            Ok(())
        });
        let fabric = Hook::daemon_set("fabric", |daemon_set, context| {
            let transport = context.get(&site())?.map_or(Some("tcp"), |site| site.text("/data/transport"));
            let transport = transport.ok_or("ConfigMap site has no key transport; set it to tcp or rdma")?;
            let template = &mut daemon_set.spec.get_or_insert_default().template;
            hook::set_env(hook::container(template, "driver")?, "TRANSPORT", transport);
            Ok(())
        });
        vec![array.on(Role::Controller), fabric.reads(site()), Hook::patches(&self.spec.patches)]
    }
}

/// The admin's description of the storage network. Because a hook declares it, a change takes effect at once.
fn site() -> Input {
    Input::object("v1", "ConfigMap", "site")
}

#[tokio::main]
async fn main() -> Result<ExitCode, hook::Error> {
    let operator = async || {
        let options = Options::new(NAME, env!("CARGO_PKG_VERSION"));
        kube::Client::try_default().await.map(|client| Operator::new(client, options).manage::<AcmeArray>())
    };
    match (std::env::args().nth(1).as_deref(), std::env::args().nth(2)) {
        (Some("manifests"), image) => {
            let mut installation = Installation::new(NAME).manage::<AcmeArray>();
            installation.image = image;
            for object in installation.objects()? {
                print!("---\n{}", manifest::to_yaml(object.json())?);
            }
        }
        (Some("plan"), Some(file)) => {
            let documents = manifest::read(&file, &std::fs::read(&file)?)?;
            let plan = operator().await?.plan(documents.into_iter().map(|document| document.object)).await?;
            print!("{plan}");
            return Ok(plan.exit_code().into());
        }
        (Some(probe::SUBCOMMAND), Some(folder)) => probe::exercise(folder.as_ref())?,
        (Some(_), _) => return Err("usage: vendor [manifests [IMAGE] | plan FILE]".into()),
        (None, _) => {
            tracing_subscriber::fmt().with_writer(std::io::stderr).init();
            operator().await?.run().await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
