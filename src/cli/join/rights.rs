//! Decides what rights the hub has on a worker, and takes them away in an order that leaves none without its bounds.

use anyhow::{Result, bail, ensure};

use super::{
    objects::{self, Account, text},
    side::{Side, is_made_by_join},
};
use crate::{
    api::names,
    cli::output::say,
    client::paths::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, SECRETS, with},
    dispatch::{Kind, Supply},
    kinds::{KindRef, Kinds, built_in},
    observe::{Key, Meta},
};

/// The hub writes the `published` list, so a resource of its own choosing needs the operator's word once.
pub async fn kinds(worker: &Side, hub: &str, published: &Kinds, named: &Kinds) -> Result<Kinds> {
    let role = worker.find(&CLUSTER_ROLES.at(&Key::new("", &names::joined_account(hub)))).await?.unwrap_or_default();
    let rules = role["rules"].as_array().cloned().unwrap_or_default();
    let is_allowed = |kind: &KindRef| {
        built_in().iter().any(|known| known.definition() == kind.definition())
            || objects::rights(kind).iter().all(|rule| rules.contains(rule))
    };
    Ok(named.iter().chain(published.iter().filter(is_allowed)).collect())
}

/// The policy bounds all that its user does, so that must be nobody else.
pub async fn check_user(worker: &Side, account: &Account) -> Result<()> {
    let Some(user) = &account.plugin_user else { return Ok(()) };
    ensure!(worker.user().await? != *user, "{user} is you; the hub needs an identity of its own");
    for binding in worker.list(&CLUSTER_ROLE_BINDINGS.all()).await?.iter().filter(|each| is_made_by_join(each)) {
        if binding["subjects"][0]["name"] == *user && !text(&binding["metadata"]["name"]).starts_with(&account.name) {
            bail!("another hub has joined {} as {user}; each needs an identity of its own", worker.context);
        }
    }
    Ok(())
}

/// The policy is about to name the account's user, and would no longer bound an earlier one.
pub async fn unbind_other_user(worker: &Side, account: &Account) -> Result<()> {
    let all = [account.secret_rights()?, account.objects()?].concat();
    for wanted in all.iter().filter(|object| object["kind"] == "ClusterRoleBinding") {
        let found = worker.find(&objects::path(wanted)).await?;
        if found.is_some_and(|found| found["subjects"] != wanted["subjects"]) {
            unbind_namespaces(worker, account).await?;
            worker.withdraw(&objects::path(wanted)).await?;
        }
    }
    Ok(())
}

/// Deletes the bindings that the hub has made for itself.
pub async fn unbind_namespaces(worker: &Side, account: &Account) -> Result<()> {
    for binding in worker.list(&ROLE_BINDINGS.only(&Key::new("", &names::namespace_role(&account.name)))).await? {
        worker.delete(&ROLE_BINDINGS.at(&Meta::of(&binding.to_string())?.id().key)).await?;
    }
    Ok(())
}

/// The hub does not see the copies in every closed namespace, so we delete what is left once it can make no more.
pub async fn end_copying(worker: &Side, account: &Account, hub: &str) -> Result<()> {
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
