//! Watches the objects that pods refer to, and copies them to workers.

use std::{collections::HashMap, sync::Arc};

use backon::BackoffBuilder;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Message, Shared, handshake::Connection, links::Links};
use crate::{
    api::names,
    client::{
        Api, Error, Watch,
        paths::{CLAIMS, CONFIG_MAPS, Resource, SECRETS, SERVICE_ACCOUNTS, SERVICES, with},
    },
    dispatch::{Address, Input, Kind, Reply, SecretWatch, Shelf, StockNews, Supply, WorkerInput, supply},
    observe::{Id, Name},
    server::RETRIES,
};

#[derive(Default)]
pub struct SecretWatches(HashMap<(Option<Name>, Name), AbortOnDropHandle<()>>);

impl SecretWatches {
    pub fn update(&mut self, wishes: Vec<SecretWatch>, links: &Links, shared: &Arc<Shared>) {
        for SecretWatch { worker, namespace, is_wanted } in wishes {
            let (shelf, key) = (Shelf::secrets(&namespace), (worker.clone(), namespace));
            self.0.remove(&key);
            let task = match worker.map(|name| (links.connection(&name), name)) {
                _ if !is_wanted => continue,
                None => tokio::spawn(follow_hub(shared.clone(), shelf)),
                Some((Some(connection), name)) => tokio::spawn(follow_worker(shared.clone(), connection, name, shelf)),
                Some((None, _)) => continue,
            };
            self.0.retain(|_, task| !task.is_finished());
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
    let mut pauses = RETRIES.build();
    loop {
        let mut news = watch.next().await;
        if let Some((worker, namespace)) = place.filter(|_| news.as_ref().is_err_and(Error::is_lack_of_permission)) {
            let probe = watch.probe();
            news = match worker.admitted(namespace, probe).await {
                Ok(()) => watch.restart().await,
                Err(error) => Err(error),
            };
        }
        let (is_failure, is_refusal) = (news.is_err(), news.as_ref().is_err_and(|error| error.code() == Some(403)));
        // Anything but a refusal passes, or takes the whole cluster out of use.
        if !is_failure || is_refusal {
            shared.context.tell(Message::Input(wrap(news.map_err(|error| error.to_string())))).await;
        }
        match is_failure {
            true => sleep(pauses.next().unwrap_or_default()).await,
            false => pauses = RETRIES.build(),
        }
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
            // A Secret's type cannot change, so its copy is made anew.
            Err(error) if error.code() == Some(422) && kind == Kind::Secret => {
                return delete_copy(worker, kind, old).await;
            }
            answer => answer,
        },
    };
    let answer = if kind == Kind::Secret { answer.map_err(Error::without_quotes) } else { answer };
    Ok(Reply::Copy(Supply::decode(kind, &answer?, &shared.owner)?))
}

pub async fn delete_copy(worker: &Api, kind: Kind, copy: &Id) -> Result<Reply, Error> {
    let options = json!({"preconditions": {"uid": copy.uid, "resourceVersion": copy.version}});
    worker.delete(&resource(kind).at(&copy.key), &options).await.map(|_| Reply::Done)
}
