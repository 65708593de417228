mod eviction;
mod mounts;
mod renames;
mod rig;
mod stages;
mod windows;
