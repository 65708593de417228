//! The commands that need no cluster, run as a user runs them.

// Clippy allows these in test functions only, and not in what they call.
#![allow(clippy::unwrap_used)]

mod advice;
mod alerts;
mod charts;
mod checks;
mod command;
mod corpus;
mod dumps;
mod duplicates;
mod examples;
mod hooks;
mod identity;
mod inputs;
mod kubeconfig;
mod layers;
mod manual;
mod omissions;
mod packaging;
mod plugin;
mod pmem;
mod progress;
mod released;
mod render;
mod settings;
mod shell;
mod snapshots;
mod tls;
mod upgrade;
mod webhook;
mod why;
