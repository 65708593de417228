//! The kinds that the commands work on: csikeeper's own, and those of operators that are built with its library.

use anyhow::Result;
use csikeeper_core::Object;
use csikeeper_core::model::kind::{CRD, Kind, STORAGE_CONFIG};
use csikeeper_core::object::keys::OPERATOR_LABEL;
use csikeeper_runtime::client::{Api, Query};

use crate::cluster::explain;
use crate::{NAME, install};

/// The CRDs of vendors' kinds. Whoever may not list CRDs sees none.
pub(crate) async fn of_vendors(api: &Api) -> Result<Vec<Object>> {
    match api.list_matching(&CRD, Query::labels(OPERATOR_LABEL).lean()).await {
        Ok(list) => Ok(list.objects),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Vec::new()),
        Err(error) => Err(explain(error)),
    }
}

/// The CRDs of all of them, with csikeeper's own first, installed or not.
pub(crate) async fn all(api: &Api) -> Result<Vec<Object>> {
    Ok([install::served()?, of_vendors(api).await?].concat())
}

/// Those of the kinds whose resources have objects to roll out.
pub(crate) async fn rolled_out(api: &Api) -> Result<Vec<Kind>> {
    Ok(all(api).await?.iter().map(install::kind_of).filter(|kind| *kind != STORAGE_CONFIG).collect())
}

/// The name of the operator that manages a CRD's resources, which is also that of its Lease.
pub(crate) fn operator_of(crd: &Object) -> &str {
    crd.label(OPERATOR_LABEL).unwrap_or(NAME)
}
