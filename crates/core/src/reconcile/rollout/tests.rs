mod renames;
mod stages;
