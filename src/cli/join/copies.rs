//! Ends the copying of Secrets to a worker.

use anyhow::Result;

use super::{
    objects::{self, Account},
    side::Side,
};
use crate::{
    api::names,
    cli::output::say,
    client::paths::{SECRETS, with},
    dispatch::{Kind, Supply},
};

/// The hub does not see the copies in every closed namespace, so we delete what is left once it can make no more.
pub async fn end(worker: &Side, account: &Account, hub: &str) -> Result<()> {
    let rights = account.secret_rights()?;
    if worker.find(&objects::path(&rights[0])).await?.is_none() {
        return Ok(());
    }
    // The role goes last, so that a second try finds it.
    worker.withdraw(&objects::path(&rights[1])).await?;
    for secret in worker.list(&with(&SECRETS.all(), "labelSelector", format!("{}={hub}", names::OWNER))).await? {
        let secret = Supply::decode(Kind::Secret, &secret.to_string(), hub)?;
        if secret.copy_of.is_some() {
            worker.delete(&SECRETS.at(&secret.id.key)).await?;
        }
    }
    worker.withdraw(&objects::path(&rights[0])).await?;
    say("Took back the rights to copy Secrets, and deleted the copies.");
    Ok(())
}
