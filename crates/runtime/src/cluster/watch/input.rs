//! Reading what an [`Input`] selects.

use csikeeper_core::model::running::Programs;
use csikeeper_core::{Input, Object};

use super::views::Resource;
use super::{Reads, Source};
use crate::cluster::client::{Error, Kind};

/// What must be watched for an input of this kind.
pub(crate) fn source(kind: &Kind, input: &Input, default_namespace: &str) -> Source {
    if input.image.is_some() {
        return Source::all(kind.clone());
    }
    let namespace = Some(input.namespace.as_deref().unwrap_or(default_namespace)).filter(|_| kind.namespaced);
    let source = match &input.name {
        Some(name) => Source::one(kind.clone(), &kind.id(namespace, name)),
        None => Source::within(kind.clone(), namespace),
    };
    Source { labels: input.labels.clone().map(Into::into), ..source }
}

pub(crate) async fn select(source: &Source, input: &Input, reads: &mut Reads) -> Result<Vec<Object>, Error> {
    Ok(if input.image.is_some() {
        reads.all::<Programs>(source).await?.iter().filter_map(|(key, programs)| programs.select(key, input)).collect()
    } else {
        reads.all::<Resource>(source).await?.iter().filter_map(|(_, resource)| resource.object()).collect()
    })
}
