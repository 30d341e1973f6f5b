//! What `jobs` and `clusters` share with `kubectl get`: names, selectors, formats and watching.

use std::{collections::BTreeMap, slice};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    output::{print, warn},
    table::{Row, Table},
};
use crate::{
    client::{
        self, Api, Watch,
        paths::{Resource, with},
    },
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

    fn decode(json: &str) -> Decoded<Option<Self::Summary>>;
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

    pub async fn run(self, names: &[String]) -> Result<()> {
        let all = K::RESOURCE.within(&self.namespace);
        let selected = self.args.selector.as_ref().map_or(all.clone(), |labels| with(&all, "labelSelector", labels));
        match (names, self.args.watch) {
            ([], false) => self.list(&selected).await,
            (_, false) => self.get(names).await,
            ([], true) => self.watch(selected).await,
            ([name], true) => {
                self.api.get(&K::RESOURCE.at(&Key::new(&self.namespace, name))).await?;
                self.watch(with(&all, "fieldSelector", format!("metadata.name={name}"))).await
            }
            (_, true) => bail!("--watch takes at most one name; select more with -l"),
        }
    }

    async fn list(mut self, path: &str) -> Result<()> {
        let listed = client::list_in_bulk(&self.api, path, &self.decoder()).await;
        let mut items = listed.with_context(Self::cannot_list)?.0;
        self.kind.keep_ours(&mut items);
        items.sort_by(|one, other| one.key.cmp(&other.key));
        if items.is_empty() && !self.prints_objects() {
            let scope = Some(&self.namespace).filter(|namespace| !namespace.is_empty());
            warn(format!("No resources found{}.", scope.map(|it| format!(" in {it} namespace")).unwrap_or_default()));
        }
        self.print(&items, true)
    }

    /// Prints those that exist, and then fails for the others.
    async fn get(mut self, names: &[String]) -> Result<()> {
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

    async fn get_one(&mut self, name: &str) -> Result<Item<K::Summary>> {
        let json = self.api.get(&K::RESOURCE.at(&Key::new(&self.namespace, name))).await?;
        let mut found = Vec::from_iter(self.decoder()(&json)?);
        self.kind.keep_ours(&mut found);
        found.pop().with_context(|| format!("jobferry does not manage the {} {name}", K::NAME))
    }

    async fn watch(mut self, path: String) -> Result<()> {
        let mut watch = Watch::new(&self.api, path, self.decoder()).in_bulk();
        let mut shown = BTreeMap::<Key, Item<K::Summary>>::new();
        let mut change = watch.next().await.with_context(Self::cannot_list)?;
        loop {
            let (mut items, gone) = match change {
                Change::Listed(items, _) => {
                    let listed: BTreeMap<_, _> = items.into_iter().map(|item| (item.key.clone(), item)).collect();
                    let gone = shown.keys().filter(|key| !listed.contains_key(*key)).cloned().collect();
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
            change = next_change(&mut watch).await?;
        }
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
            Some(Format::Name) => Ok(items.iter().map(|item| full_name::<K>(&item.key.name) + "\n").collect()),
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

    fn decoder(&self) -> impl Fn(&str) -> Decoded<Option<Item<K::Summary>>> + use<K> {
        let prints_objects = self.prints_objects();
        move |json| {
            let Some(summary) = K::decode(json)? else { return Ok(None) };
            let object = if prints_objects { whole::<K>(json)? } else { Value::Null };
            Ok(Some(Item { key: Meta::locate(json)?.0, summary, object }))
        }
    }

    fn cannot_list() -> String {
        format!("cannot list {}s", K::NAME)
    }
}

/// Such as `job.batch/train`.
pub fn full_name<K: Kind>(name: &str) -> String {
    format!("{}.{}/{name}", K::NAME.to_lowercase(), K::RESOURCE.group)
}

/// Outlasts an API server's restart, but not a refusal.
pub async fn next_change<T: Send + 'static>(watch: &mut Watch<T>) -> Result<Change<T>> {
    let mut has_warned = false;
    loop {
        match watch.next().await {
            Ok(change) => return Ok(change),
            Err(error) if matches!(error.code(), Some(401 | 403 | 404)) => return Err(error.into()),
            Err(error) if !has_warned => warn(format!("warning: lost the hub, and trying again: {error}")),
            Err(_) => {}
        }
        has_warned = true;
    }
}

/// As kubectl prints it. The items of a list come without their kind.
fn whole<K: Kind>(json: &str) -> Decoded<Value> {
    let mut object: Value = serde_json::from_str(json)?;
    object["apiVersion"] = format!("{}/{}", K::RESOURCE.group, K::RESOURCE.version).into();
    object["kind"] = K::NAME.into();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    Ok(object)
}
