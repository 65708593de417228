//! The items of `csikeeper_pmem`.

use std::fmt::Debug;

use csikeeper_core::{Object, Operand, Problem};
use csikeeper_pmem::{IMAGE_KEY, PmemCsiDeployment};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Resource;
use kube::core::ClusterResourceScope;
use serde::de::DeserializeOwned;

use super::Auto;

const _: &str = IMAGE_KEY;

fn pmem_csi_deployment_type() {
    implements!(PmemCsiDeployment: Auto + Clone + Debug + DeserializeOwned + Operand);
    implements!(PmemCsiDeployment: Resource<DynamicType = (), Scope = ClusterResourceScope>);
}

const _: fn() -> Result<Object, Problem> = csikeeper_pmem::definition;

const _: fn() -> Vec<PolicyRule> = csikeeper_pmem::rules;
