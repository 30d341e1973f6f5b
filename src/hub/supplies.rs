//! Watches the objects that pods refer to, and copies them to workers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Message, Shared, handshake::Connection, links::Links};
use crate::{
    agenda::Failure,
    api::names,
    client::{
        Api, Error, Watch,
        paths::{CLAIMS, CONFIG_MAPS, Resource, SECRETS, SERVICE_ACCOUNTS, SERVICES, with},
    },
    dispatch::{Address, Input, Kind, Reply, SecretWatch, Shelf, StockNews, Supply, WorkerInput, supply},
    observe::{Id, Name},
    time::doubled,
};

const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(5));

#[derive(Default)]
pub struct SecretWatches(HashMap<(Option<Name>, Name), AbortOnDropHandle<()>>);

impl SecretWatches {
    pub fn update(&mut self, wishes: Vec<SecretWatch>, links: &Links, shared: &Arc<Shared>) {
        if !wishes.is_empty() {
            self.0.retain(|_, task| !task.is_finished());
        }
        for SecretWatch { worker, namespace, is_wanted } in wishes {
            let (shelf, key) = (Shelf::secrets(&namespace), (worker.clone(), namespace));
            self.0.remove(&key);
            let task = match worker.map(|name| (links.connection(&name), name)) {
                _ if !is_wanted => continue,
                None => tokio::spawn(follow_hub(shared.clone(), shelf)),
                Some((Some(connection), name)) => tokio::spawn(follow_worker(shared.clone(), connection, name, shelf)),
                Some((None, _)) => continue,
            };
            self.0.insert(key, AbortOnDropHandle::new(task));
        }
    }
}

pub fn resource(kind: Kind) -> Resource {
    match kind {
        Kind::PersistentVolumeClaim => CLAIMS,
        Kind::Secret => SECRETS,
        Kind::ConfigMap => CONFIG_MAPS,
        Kind::ServiceAccount => SERVICE_ACCOUNTS,
        Kind::Service => SERVICES,
    }
}

/// Leaves out what no Job can refer to, and what `also` selects against.
pub fn watch(api: &Api, Shelf { kind, namespace }: &Shelf, owner: &Name, also: &str) -> Watch<Supply> {
    let (kind, owner) = (*kind, owner.clone());
    let selector = match kind {
        Kind::Secret => "type!=helm.sh/release.v1",
        Kind::ConfigMap => "metadata.namespace!=kube-system,metadata.name!=kube-root-ca.crt",
        Kind::ServiceAccount => "metadata.namespace!=kube-system,metadata.name!=default",
        Kind::PersistentVolumeClaim | Kind::Service => "metadata.namespace!=kube-system",
    };
    let path =
        with(&resource(kind).within(namespace.as_deref().unwrap_or("")), "fieldSelector", selector.to_owned() + also);
    let api = if kind.is_known_by_metadata() { api.for_metadata() } else { api.clone() };
    Watch::new(&api, path, move |json| Supply::decode(kind, json, &owner).map(Some))
}

pub async fn follow_hub(shared: Arc<Shared>, shelf: Shelf) {
    let no_tokens = if shelf.kind == Kind::Secret { format!(",type!={}", names::ACCOUNT_TOKEN) } else { String::new() };
    let watch = watch(&shared.context.api, &shelf, &shared.owner, &no_tokens);
    follow(&shared, watch, None, |news| Input::Stock(shelf.clone(), news)).await;
}

async fn follow_worker(shared: Arc<Shared>, connection: Arc<Connection>, name: Name, shelf: Shelf) {
    let watch = watch(&connection.api, &shelf, &shared.owner, "");
    let wrap = |news| Input::Worker(name.clone(), WorkerInput::Stock(shelf.clone(), news));
    let place = shelf.namespace.as_deref().map(|namespace| (&*connection, namespace));
    connection.closed.run_until_cancelled(follow(&shared, watch, place, wrap)).await;
}

/// A failure concerns only the Jobs that need these objects, and they say so.
async fn follow(
    shared: &Shared,
    mut watch: Watch<Supply>,
    place: Option<(&Connection, &str)>,
    wrap: impl Fn(StockNews) -> Input,
) {
    let mut failures = 0;
    loop {
        let mut news = watch.next().await;
        if let Some((worker, namespace)) = place.filter(|_| news.as_ref().is_err_and(Error::is_lack_of_permission)) {
            let probe = watch.probe();
            news = match worker.admitted(namespace, probe).await {
                Ok(()) => watch.restart().await,
                Err(error) => Err(error),
            };
        }
        let failure = news.as_ref().err().map(|error| (error.code() == Some(403), error.to_string()));
        // One failure is most often a restart of the API server.
        if failure.as_ref().is_none_or(|(is_refusal, _)| *is_refusal || failures > 0) {
            shared.context.tell(Message::Input(wrap(news.map_err(Failure::from)))).await;
        }
        failures = if failure.is_some() { failures + 1 } else { 0 };
        let Some((_, why)) = failure else { continue };
        if failures == 2 {
            tracing::warn!("cannot watch objects that Jobs refer to: {why}");
        }
        sleep(doubled(PAUSES.0, failures, PAUSES.1)).await;
    }
}

/// The source is read only now, so that we hold its content for no longer than the request.
pub async fn write_copy(shared: &Shared, worker: &Api, address: &Address, old: Option<&Id>) -> Result<Reply, Error> {
    let (kind, path) = (address.kind, resource(address.kind).at(&address.key));
    let source = if kind == Kind::ServiceAccount { None } else { Some(shared.context.api.get(&path).await?) };
    let Some(copy) = supply::copy(address, source.as_deref(), &shared.owner)? else { return Ok(Reply::Done) };
    let answer = match old {
        None => worker.create(&resource(kind).within(&address.key.namespace), &copy).await,
        Some(old) => match worker.replace(&path, &old.fence(copy)).await {
            // As a Secret's type. The copy is made anew.
            Err(error) if error.is_about_immutable_field() => {
                return delete_copy(worker, kind, old).await;
            }
            answer => answer,
        },
    };
    Ok(Reply::Copy(Supply::decode(kind, &discreet(kind, answer)?, &shared.owner)?))
}

pub async fn delete_copy(worker: &Api, kind: Kind, copy: &Id) -> Result<Reply, Error> {
    let options = json!({"preconditions": {"uid": copy.uid, "resourceVersion": copy.version}});
    discreet(kind, worker.delete(&resource(kind).at(&copy.key), &options).await).map(|_| Reply::Done)
}

fn discreet(kind: Kind, answer: Result<String, Error>) -> Result<String, Error> {
    if kind == Kind::Secret { answer.map_err(Error::without_quotes) } else { answer }
}
