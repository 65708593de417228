# A patch for Argo CD's ConfigMap, which teaches it the health of csikeeper's resources. See docs/guides/gitops.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.csikeeper.io_StorageDriver: &health |
    ---@type table
    local status = obj.status or {}

    ---@param name string
    ---@return table
    local function condition(name)
      for _, found in ipairs(status.conditions or {}) do
        if found.type == name then
          return found
        end
      end
      return {}
    end

    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "csikeeper has not seen this spec yet"}
    end

    ---@type table
    local ready = condition("Ready")
    ---@type string
    local health = "Progressing"
    if status.phase == "Unmanaged" then
      health = "Suspended"
    elseif ready.status == "True" or status.phase == "Removed" then
      health = "Healthy"
    elseif condition("Degraded").status == "True" or condition("Stalled").status == "True" then
      health = "Degraded"
    elseif status.phase == "Failed" then
      -- A PmemCSIDeployment has no Degraded condition.
      health = "Degraded"
    end
    return {status = health, message = ready.message or ""}
  resource.customizations.health.csikeeper.io_SnapshotStack: *health
  resource.customizations.health.csikeeper.io_StorageConfig: *health
  resource.customizations.health.pmem-csi.intel.com_PmemCSIDeployment: *health
