//! Moving a CRD's stored objects to its new storage version.

use csikeeper_core::Object;
use csikeeper_core::reconcile::apply::definition::Migration;

use crate::cluster::client::Failure;
use crate::reconciler::driver::Reconcile;

/// Stores every object again, and then retires the old versions. `live` is the CRD, which has been switched already.
pub(super) async fn migrate(run: &mut Reconcile<'_>, migration: &Migration, live: &Object) -> Result<(), Failure> {
    let (definition, storage) = (&migration.bridge, &migration.storage);
    run.cluster.await_storage(definition, storage).await?;
    let objects = run.cluster.instances(definition, storage).await?;
    // An object may have been created since the check that found none.
    if let Some(obstacle) = migration.obstacle.clone().filter(|_| !objects.is_empty()) {
        return Err(obstacle.into());
    }
    for id in &objects {
        let rejection = run.write(migration.store_again(id)).await?.result().err();
        if let Some(failure) = rejection.and_then(|rejection| migration.failure(id, rejection)) {
            return Err(failure.into());
        }
    }
    run.write(migration.retire(live)).await?.result()?;
    let plural = definition.text("/spec/names/plural").unwrap_or_default();
    tracing::info!("migrated {} {plural} to {storage}", objects.len());
    Ok(())
}
