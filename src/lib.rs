//! jobferry dispatches Jobs from a hub cluster to worker clusters. `docs/architecture.md` is the map.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

pub mod agenda;
pub mod agent;
pub mod api;
pub mod cli;
pub mod client;
mod digest;
pub mod dispatch;
pub mod hub;
pub mod kinds;
pub mod observe;
pub mod placement;
pub mod readiness;
pub mod reporter;
pub mod server;
pub mod summary;
pub mod text;
pub mod time;
pub mod trouble;
pub mod ui;

/// With glibc's allocator, a large hub spends a third of its time there.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
