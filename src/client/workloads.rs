//! Reads workloads that are no Jobs. Their CRD may be missing, and our conditions may be in a `PlacementRecord`.

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;

use super::{
    Api, Error, Watch, list_in_bulk,
    paths::{CONFIG_MAPS, DEFINITIONS, PLACEMENT_RECORDS, Resource, workload},
};
use crate::{
    api::names,
    dispatch::{PlacementRecord, put_ours},
    kinds::{KindRef, Kinds},
    observe::{Cache, Change, Decoded, Id, Key, Meta, objects},
};

pub type Changes<T> = BoxStream<'static, Result<Change<T>, Error>>;

/// The kinds that the hub has switched on. A hub that does not tell us has none.
pub async fn published_kinds(hub: &Api) -> anyhow::Result<Kinds> {
    let (name, field) = names::KINDS;
    let list: Value = match hub.get(&CONFIG_MAPS.at(&Key::new(names::NAMESPACE, name))).await {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Value::Null,
        answer => serde_json::from_str(&answer?)?,
    };
    let mut kinds = Kinds::default();
    let read = kinds.add_yaml(list["data"][field].as_str().unwrap_or("[]"));
    read.map_err(|why| anyhow::anyhow!("the hub has a kind that this release of jobferry cannot read: {why}"))?;
    Ok(kinds)
}

/// After a 404, only the CRD tells a resource that is gone from a version that is not served.
pub async fn is_undefined(api: &Api, Resource { plural, group, .. }: Resource) -> Result<bool, Error> {
    Ok(api.find(&DEFINITIONS.at(&Key::new("", &format!("{plural}.{group}")))).await?.is_none())
}

/// A Job or another workload; `None` if it does not exist.
pub async fn find(api: &Api, key: &Key) -> Result<Option<String>, Error> {
    let resource = workload(key.kind);
    match api.find(&resource.at(key)).await {
        Err(error) if key.kind.is_some() && error.code() == Some(404) && is_undefined(api, resource).await? => Ok(None),
        found => found,
    }
}

/// Gives a workload its record, as conditions.
pub async fn with_record(api: &Api, kind: Option<KindRef>, json: String) -> Result<String, Error> {
    if !has_record_object(kind) {
        return Ok(json);
    }
    let meta = Meta::of(&json)?;
    let record = api.find(&PLACEMENT_RECORDS.at(&PlacementRecord::key(&meta.namespace, &meta.uid))).await?;
    Ok(joined(&json, record.as_deref().map(PlacementRecord::decode).transpose()?.as_ref())?)
}

/// Lists the objects at `path`, which are in `namespace`. Workloads come with their records.
pub async fn list<T>(
    api: &Api,
    kind: Option<KindRef>,
    (namespace, path): (&str, &str),
    decode: impl Fn(&str) -> Decoded<Option<T>> + Sync,
) -> Result<Vec<T>, Error> {
    if !has_record_object(kind) {
        return Ok(list_in_bulk(api, path, &decode).await?.0);
    }
    let (mut join, records) = (Join::default(), PLACEMENT_RECORDS.within(namespace));
    let (records, version) = list_in_bulk(api, &records, &|json| PlacementRecord::decode(json).map(Some)).await?;
    join.records.apply(Change::Listed(records, version));
    let (workloads, _) = list_in_bulk(api, path, &Raw::decode).await?;
    Ok(workloads.iter().filter_map(|raw| join.decode(raw, &decode)).collect())
}

/// The same as a watch, which goes on after an error.
pub fn watch<T: Send + 'static>(
    api: &Api,
    kind: Option<KindRef>,
    (namespace, path): (&str, &str),
    decode: impl Fn(&str) -> Decoded<Option<T>> + Send + Sync + 'static,
) -> Changes<T> {
    if !has_record_object(kind) {
        let changes = Watch::new(api, path.into(), decode).in_bulk().into_stream();
        return changes.map_ok(move |change| change.of_kind(kind)).boxed();
    }
    let records = Watch::new(api, PLACEMENT_RECORDS.within(namespace), |json| PlacementRecord::decode(json).map(Some));
    let workloads = Watch::new(api, path.into(), Raw::decode).into_stream().map_ok(Part::Workloads);
    let mut join = Join::default();
    let parts = stream::select(workloads, records.into_stream().map_ok(Part::Records));
    let changes = parts.try_filter_map(move |part| std::future::ready(Ok(join.apply(part, &decode))));
    changes.map_ok(move |change| change.of_kind(kind)).boxed()
}

fn has_record_object(kind: Option<KindRef>) -> bool {
    kind.is_some_and(|kind| kind.has_record_object())
}

fn joined(json: &str, record: Option<&PlacementRecord>) -> Decoded<String> {
    let mut object: Value = serde_json::from_str(json)?;
    put_ours(&mut object["status"], record.map_or(&[], |record| &record.conditions));
    Ok(object.to_string())
}

struct Raw {
    id: Id,
    json: String,
}
objects!(Raw);

impl Raw {
    fn decode(json: &str) -> Decoded<Option<Self>> {
        Ok(Some(Self { id: Meta::of(json)?.id(), json: json.into() }))
    }
}

enum Part {
    Workloads(Change<Raw>),
    Records(Change<PlacementRecord>),
}

#[derive(Default)]
struct Join {
    workloads: Cache<Raw>,
    records: Cache<PlacementRecord>,
}

impl Join {
    fn apply<T>(&mut self, part: Part, decode: impl Fn(&str) -> Decoded<Option<T>>) -> Option<Change<T>> {
        let changed = match &part {
            Part::Workloads(Change::Applied(raw)) => Some(raw.id.key.clone()),
            Part::Workloads(Change::Deleted(key, _)) => Some(key.clone()),
            Part::Records(Change::Applied(it)) => Some(Key::of(it.id.key.namespace.clone(), it.workload.clone())),
            Part::Records(Change::Deleted(..)) => return self.store(part).and(None),
            Part::Workloads(_) | Part::Records(_) => None,
        };
        let is_deletion = matches!(part, Part::Workloads(Change::Deleted(..)));
        self.store(part)?;
        match changed {
            Some(key) if is_deletion => Some(Change::Deleted(key, <_>::default())),
            Some(key) => self.decode(self.workloads.get(&key)?, decode).map(Change::Applied),
            None => Some(Change::Listed(
                self.workloads.values().filter_map(|raw| self.decode(raw, &decode)).collect(),
                <_>::default(),
            )),
        }
    }

    /// `None` until both are listed.
    fn store(&mut self, part: Part) -> Option<()> {
        match part {
            Part::Workloads(change) => _ = self.workloads.apply(change),
            Part::Records(change) => _ = self.records.apply(change),
        }
        (self.workloads.is_synced() && self.records.is_synced()).then_some(())
    }

    fn decode<T>(&self, Raw { id, json }: &Raw, decode: impl Fn(&str) -> Decoded<Option<T>>) -> Option<T> {
        let record = self.records.get(&PlacementRecord::key(&id.key.namespace, &id.uid));
        decode(&joined(json, record).ok()?).ok()?
    }
}
