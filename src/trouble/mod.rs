//! Trouble with a Job's pods, from a worker's objects to Events on the hub. No client, clock or `async`.

mod folds;
mod sign;
#[cfg(test)]
mod tests;

pub use folds::{Folds, Run, Shown, Warning};
pub use sign::{Sign, Source};
