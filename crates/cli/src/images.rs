//! `csikeeper images`: what to copy to a mirror.

use anyhow::Result;
use csikeeper_core::render::settings::observation::images_in_settings;
use csikeeper_core::render::settings::observation::{images, mirror_of};
use serde_json::{Value, json};

use crate::cluster;
use crate::output::{self, Format, note};
use crate::render::{self, Source};

/// List the images that a StorageDriver pulls, by their full names; needs no cluster
///
/// If the input also holds a StorageConfig with mirrors, each image is followed by its name in the mirror.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  csikeeper images driver.yaml")]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
    /// Print the list in this format instead of lines
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub(crate) async fn run(args: &Args, cluster: &cluster::Args) -> Result<()> {
    let (resources, observed) = render::read(&args.source, cluster).await?;
    let objects = render::objects(&resources, &args.source, &observed)?;
    let pulled = images(&objects);
    for (place, image) in images_in_settings(&objects) {
        let remedy = mirror_of(&image, &observed).map(|mirror| format!("; copy it to {mirror}, and patch that in"));
        note(&format!(
            "{place} names the image {image}, from which the driver may start pods. It is not listed, and no mirror \
         rewrites it{}",
            remedy.unwrap_or_default()
        ));
    }
    let mut unmirrored = observed.clone();
    unmirrored.set("imageMirrors", Value::Null);
    let has_mirrors = unmirrored != observed;

    let (mut text, mut items) = (String::new(), Vec::new());
    for image in images(&render::objects(&resources, &args.source, &unmirrored)?) {
        if has_mirrors && pulled.contains(&image) {
            note(&format!("{image} is pulled as it is: no mirror covers it, or mirrors are ignored"));
        }
        text.push_str(&image);
        let mirror = mirror_of(&image, &observed).filter(|mirror| pulled.contains(mirror));
        text.extend(mirror.iter().flat_map(|mirror| [" ", mirror]).chain(["\n"]));
        items.push(json!({"image": image, "mirror": mirror}));
    }
    args.output.map_or_else(|| output::write(&text), |format| output::report(&json!({"items": items}), format))
}
