//! What `jobs` and `clusters` share with `kubectl get`: names, selectors, formats and watching.

use std::{collections::BTreeMap, slice};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, future::join_all, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    output::{print, warn},
    table::{Row, Table},
};
use crate::{
    client::{
        Api, Error,
        paths::{Resource, with},
        workloads::{self, Changes},
    },
    kinds::KindRef,
    observe::{Change, Decoded, Key, Meta},
};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only those with these labels, such as team=vision,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "names")]
    selector: Option<String>,
    /// The format [default: a table]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Go on printing each change
    #[arg(short, long)]
    watch: bool,
    /// Leave out the table's heading
    #[arg(long)]
    no_headers: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Format {
    Wide,
    Json,
    Yaml,
    Name,
}

/// A kind of object, as a command shows it.
pub trait Kind: 'static {
    type Summary: PartialEq + Send + 'static;
    const RESOURCE: Resource;
    const NAME: &str;

    /// `other` is set for an object of one of the listing's other kinds.
    fn decode(other: Option<KindRef>, json: &str) -> Decoded<Option<Self::Summary>>;
    fn row(&self, summary: &Self::Summary, is_wide: bool, now: Timestamp) -> Row;
    fn mark_deleted(summary: &mut Self::Summary);

    /// Removes the objects that are not jobferry's.
    fn keep_ours(&mut self, _: &mut Vec<Item<Self::Summary>>) {}
}

#[derive(PartialEq)]
pub struct Item<T> {
    key: Key,
    pub summary: T,
    /// `Null` unless the format prints it.
    object: Value,
}

pub struct Listing<K> {
    api: Api,
    /// Empty for all.
    namespace: String,
    kind: K,
    args: ListArgs,
    table: Table,
}

impl<K: Kind> Listing<K> {
    pub fn new(api: Api, namespace: String, kind: K, args: ListArgs) -> Self {
        Self { api, namespace, kind, table: Table::new(!args.no_headers), args }
    }

    /// The objects with these names, or else all: those of the `others` kinds too.
    pub async fn run(self, names: &[Key], others: &[KindRef]) -> Result<()> {
        let selector = ("labelSelector", self.args.selector.clone());
        let all: Vec<_> = [None].into_iter().chain(others.iter().copied().map(Some)).collect();
        match (names, self.args.watch) {
            ([], false) => self.list(&all, selector).await,
            (_, false) => self.get(names).await,
            ([], true) => self.watch(&all, selector).await,
            ([key], true) => {
                self.api.get(&resource::<K>(key.kind).at(key)).await?;
                self.watch(&[key.kind], ("fieldSelector", Some(format!("metadata.name={}", key.name)))).await
            }
            (_, true) => bail!("--watch takes at most one name; select more with -l"),
        }
    }

    fn path(&self, other: Option<KindRef>, (parameter, value): &Selector) -> String {
        value.iter().fold(resource::<K>(other).within(&self.namespace), |all, value| with(&all, parameter, value))
    }

    async fn list(mut self, kinds: &[Option<KindRef>], selector: Selector) -> Result<()> {
        let list = async |kind: &Option<KindRef>| {
            let path = self.path(*kind, &selector);
            Self::answered(
                *kind,
                workloads::list(&self.api, *kind, (&self.namespace, &path), self.decoder(*kind)).await,
            )
        };
        let lists: Vec<_> = join_all(kinds.iter().map(list)).await.into_iter().collect::<Result<_>>()?;
        let mut items = lists.into_iter().flatten().flatten().collect();
        self.kind.keep_ours(&mut items);
        items.sort_by(|one, other| one.key.cmp(&other.key));
        if items.is_empty() && !self.prints_objects() {
            let scope = Some(&self.namespace).filter(|namespace| !namespace.is_empty());
            warn(format!("No resources found{}.", scope.map(|it| format!(" in {it} namespace")).unwrap_or_default()));
        }
        self.print(&items, true)
    }

    /// Prints those that exist, and then fails for the others.
    async fn get(mut self, names: &[Key]) -> Result<()> {
        let (mut items, mut errors) = (Vec::new(), Vec::new());
        for name in names {
            match self.get_one(name).await {
                Ok(item) => items.push(item),
                Err(error) => errors.push(format!("{error:#}")),
            }
        }
        if !items.is_empty() {
            self.print(&items, names.len() > 1)?;
        }
        ensure!(errors.is_empty(), "{}", errors.join("; "));
        Ok(())
    }

    async fn get_one(&mut self, key: &Key) -> Result<Item<K::Summary>> {
        let json = self.api.get(&resource::<K>(key.kind).at(key)).await?;
        let json = workloads::with_record(&self.api, key.kind, json).await?;
        let mut found = Vec::from_iter(self.decoder(key.kind)(&json)?);
        self.kind.keep_ours(&mut found);
        found.pop().with_context(|| format!("jobferry does not manage the {} {}", name::<K>(key.kind), key.name))
    }

    async fn watch(mut self, kinds: &[Option<KindRef>], selector: Selector) -> Result<()> {
        let (mut firsts, mut watches) = (Vec::new(), Vec::new());
        for &kind in kinds {
            let path = self.path(kind, &selector);
            let mut changes = workloads::watch(&self.api, kind, (&self.namespace, &path), self.decoder(kind));
            let Some(first) = Self::answered(kind, changes.next().await.transpose())?.flatten() else { continue };
            firsts.push(Ok((kind, first)));
            watches.push(patient(changes).map(move |change| change.map(|change| (kind, change))));
        }
        let mut changes = stream::iter(firsts).chain(stream::select_all(watches));
        let mut shown = BTreeMap::<Key, Item<K::Summary>>::new();
        while let Some((kind, change)) = changes.next().await.transpose()? {
            let (mut items, gone) = match change {
                Change::Listed(items, _) => {
                    let listed: BTreeMap<_, _> = items.into_iter().map(|item| (item.key.clone(), item)).collect();
                    let gone = shown.keys().filter(|key| key.kind == kind && !listed.contains_key(*key));
                    let gone = gone.cloned().collect();
                    (listed.into_values().collect(), gone)
                }
                Change::Applied(item) | Change::Replied(item) => (vec![item], Vec::new()),
                Change::Deleted(key, _) => (Vec::new(), vec![key]),
            };
            for mut item in gone.iter().filter_map(|key| shown.remove(key)) {
                K::mark_deleted(&mut item.summary);
                self.print(slice::from_ref(&item), false)?;
            }
            self.kind.keep_ours(&mut items);
            items.retain(|item| shown.get(&item.key) != Some(item));
            self.print(&items, false)?;
            shown.extend(items.into_iter().map(|item| (item.key.clone(), item)));
        }
        Ok(())
    }

    fn print(&mut self, items: &[Item<K::Summary>], as_list: bool) -> Result<()> {
        let objects = items.iter().map(|item| item.object.clone());
        let documents = || match as_list {
            true => vec![json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)})],
            false => objects.collect(),
        };
        let separator = if self.args.watch { "---\n" } else { "" };
        let text: Result<String> = match self.args.output {
            Some(Format::Json) => documents().iter().map(|each| Ok(format!("{each:#}\n"))).collect(),
            Some(Format::Yaml) => {
                documents().iter().map(|each| Ok(format!("{separator}{}", serde_saphyr::to_string(each)?))).collect()
            }
            Some(Format::Name) => Ok(items.iter().map(|item| full_name::<K>(&item.key) + "\n").collect()),
            format @ (Some(Format::Wide) | None) => {
                let now = Timestamp::now();
                let rows = items.iter().map(|item| self.kind.row(&item.summary, format.is_some(), now));
                Ok(self.table.lines(&Vec::from_iter(rows)))
            }
        };
        Ok(print(&text?)?)
    }

    fn prints_objects(&self) -> bool {
        matches!(self.args.output, Some(Format::Json | Format::Yaml))
    }

    fn decoder(&self, kind: Option<KindRef>) -> impl Fn(&str) -> Decoded<Option<Item<K::Summary>>> + use<K> {
        let prints_objects = self.prints_objects();
        move |json| {
            let Some(summary) = K::decode(kind, json)? else { return Ok(None) };
            let object = if prints_objects { whole::<K>(kind, json)? } else { Value::Null };
            Ok(Some(Item { key: Key { kind, ..Meta::locate(json)?.0 }, summary, object }))
        }
    }

    /// `None` for another kind that the hub does not serve, or not to this user.
    fn answered<T>(other: Option<KindRef>, answer: Result<T, Error>) -> Result<Option<T>> {
        match answer {
            Err(error) if other.is_some() && matches!(error.code(), Some(403 | 404)) => Ok(None),
            answer => answer.map(Some).with_context(|| format!("cannot list {}s", name::<K>(other))),
        }
    }
}

/// A query parameter, and its value if it has one.
type Selector = (&'static str, Option<String>);

fn resource<K: Kind>(other: Option<KindRef>) -> Resource {
    other.map_or(K::RESOURCE, |kind| kind.resource())
}

fn name<K: Kind>(other: Option<KindRef>) -> &'static str {
    other.map_or(K::NAME, |kind| &kind.kind)
}

/// Such as `job.batch/train`.
pub fn full_name<K: Kind>(key: &Key) -> String {
    format!("{}.{}/{}", name::<K>(key.kind).to_lowercase(), resource::<K>(key.kind).group, key.name)
}

/// Outlasts an API server's restart, but not a refusal.
pub fn patient<T: Send + 'static>(changes: Changes<T>) -> Changes<T> {
    let mut has_warned = false;
    let sift = move |change: Result<_, Error>| {
        let passing = change.as_ref().err().filter(|error| !matches!(error.code(), Some(401 | 403 | 404)));
        if let Some(error) = passing.filter(|_| !has_warned) {
            warn(format!("warning: lost the hub, and trying again: {error}"));
        }
        has_warned = passing.is_some();
        std::future::ready((!has_warned).then_some(change))
    };
    changes.filter_map(sift).boxed()
}

/// As kubectl prints it. The items of a list come without their kind.
fn whole<K: Kind>(other: Option<KindRef>, json: &str) -> Decoded<Value> {
    let (mut object, Resource { group, version, .. }): (Value, _) = (serde_json::from_str(json)?, resource::<K>(other));
    object["apiVersion"] = format!("{group}/{version}").into();
    object["kind"] = name::<K>(other).into();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    Ok(object)
}
