//! `join` and `leave`: they set a worker up for one hub, and take that back. Each step can be repeated.

mod agent;

mod credential;
mod leave;
mod namespaces;
mod objects;
mod rights;
mod side;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use http::Uri;
use jiff::SignedDuration;
use serde_json::{Value, json};

pub use self::leave::{LeaveArgs, leave};
use self::{
    credential::{Address, Stored},
    objects::Account,
    side::Side,
};
use super::{
    kinds::KindArgs,
    output::{print, say, warn},
};
use crate::{
    api::names,
    client::{
        kubeconfig,
        paths::{SECRETS, WORKER_CLUSTERS},
    },
    dispatch::Registration,
    observe::Key,
};

#[derive(clap::Args)]
pub struct Target {
    /// The worker's name on the hub
    #[arg(value_parser = dns_name)]
    name: String,
    /// The worker's context in the kubeconfig [default: the one that it was joined with, or else NAME]
    #[arg(long, value_name = "WORKER")]
    context: Option<String>,
    /// The hub's context [default: the current one]
    #[arg(long, value_name = "HUB")]
    hub_context: Option<String>,
    /// The kubeconfig file with both [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct JoinArgs {
    #[command(flatten)]
    target: Target,
    /// Open this namespace of the worker to Jobs; may be repeated [default: default, on the first join]
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = namespaces::parse)]
    namespace: Vec<String>,
    /// The address at which the hub reaches the worker [default: the one that it has, or else the context's]
    #[arg(long, value_name = "URL", value_parser = |text: &str| kubeconfig::server(Some(text.into())))]
    server: Option<Uri>,
    /// The name in the worker's certificate, if that is not the host of --server
    #[arg(long, value_name = "NAME", requires = "server")]
    tls_server_name: Option<String>,
    /// Replace the worker's token, and revoke the old one
    #[arg(long, conflicts_with = "user")]
    rotate: bool,
    /// Make no token, and give the rights to this user, whose credentials come from a plugin on the hub
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// Copy the Secrets that Jobs refer to from the hub, and give the rights for that [default: as it is]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    copy_secrets: Option<bool>,
    /// Also install the readiness agent on the worker
    #[arg(long)]
    agent: bool,
    /// The agent's image [default: the hub's]
    #[arg(long, requires = "agent")]
    image: Option<String>,
    /// Change nothing, and print the objects for one cluster or both
    #[arg(long, value_name = "CLUSTER", num_args = 0..=1, require_equals = true, default_missing_value = "both")]
    dry_run: Option<Part>,
    /// How long to wait until the worker is Ready
    #[arg(long, value_name = "TIME", default_value = "2m")]
    timeout: SignedDuration,
    #[command(
        flatten,
        next_help_heading = "Kinds to give rights for, beside the built-in ones that the hub has switched on"
    )]
    kinds: KindArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Worker,
    Hub,
    Both,
}

/// The hub, and what it has of the worker.
struct Hub {
    side: Side,
    name: String,
    own: Option<Registration>,
    others: Vec<Registration>,
}

/// All that a join sets up, worked out before anything is changed.
struct Plan {
    hub: Hub,
    worker: Side,
    account: Account,
    /// The hub's kinds for which it gets no rights.
    left_out: Vec<String>,
    stored: Stored,
    address: Address,
    copies_secrets: bool,
    namespaces: Vec<Value>,
    agent: Vec<Value>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn join(args: JoinArgs) -> Result<()> {
    let plan = Plan::make(&args).await?;
    match args.dry_run {
        Some(part) => plan.print(part),
        None => plan.carry_out(&args).await,
    }
}

impl Plan {
    async fn make(args: &JoinArgs) -> Result<Self> {
        let hub = Hub::open(&args.target).await?;
        let is_leaving = hub.own.as_ref().is_some_and(|own| own.is_deleting);
        ensure!(!is_leaving, "{0} is leaving; finish that with: jobferry leave {0}", hub.name);
        let worker = hub.open_worker(&args.target).await?;
        let stored = Stored::find(&hub, &worker).await?;
        let user = args.user.clone().or_else(|| hub.annotation(names::JOINED_USER).filter(|_| !args.rotate));
        let published = hub.side.kinds().await?;
        let kinds = rights::kinds(&worker, &hub.side.uid, &published, &args.kinds.load_beside(&published)?).await?;
        let is_left_out = |kind: &String| kinds.iter().all(|given| given.definition() != *kind);
        let left_out = published.iter().map(|kind| kind.definition()).filter(is_left_out).collect();
        let account = Account::new(&hub.side.uid, user, kinds);
        rights::check_user(&worker, &account).await?;
        Ok(Self {
            copies_secrets: args.copy_secrets.or(hub.own.as_ref().map(|own| own.spec.copy_secrets)).unwrap_or(false),
            address: Address::choose(args, &stored, &worker).await?,
            namespaces: namespaces::plan(&args.namespace, &hub, &worker, &account).await?,
            agent: if args.agent { agent::plan(args.image.as_deref(), &hub, &worker).await? } else { Vec::new() },
            hub,
            worker,
            account,
            left_out,
            stored,
        })
    }

    async fn carry_out(&self, args: &JoinArgs) -> Result<()> {
        let Self { hub, worker, account, .. } = self;
        rights::unbind_other_user(worker, account).await?;
        for object in self.rights()? {
            worker.provide(&object, &account.name).await?;
        }
        say(format!("Gave the hub its rights on {}, as {}.", worker.context, account.user()));
        if !account.kinds.is_empty() {
            let kinds: Vec<_> = account.kinds.iter().map(|kind| kind.definition()).collect();
            say(format!("They cover Jobs and: {}.", kinds.join(", ")));
        }
        for kind in &self.left_out {
            say(format!("The hub also dispatches {kind}. To allow that here, join again with: --kind {kind}"));
        }
        namespaces::open(&self.namespaces, worker, account).await?;
        agent::install(&self.agent, worker).await?;

        let token = credential::token(worker, account, &self.stored, args.rotate).await?;
        let digest =
            self.stored.write(hub, &self.address.kubeconfig(token.as_ref().map(|token| token.text.as_str()))).await?;
        hub.side.apply(&self.worker_cluster(), &account.name).await?;
        say(format!("Stored the worker's kubeconfig in the hub's Secret {}.", self.stored.key));
        let outcome = hub.await_ready(&digest, args.timeout.unsigned_abs()).await;
        // Even if the hub is away: the old token may have leaked, and the hub will find the new one.
        credential::revoke_others(worker, account, token.as_ref()).await?;
        outcome?;
        if self.copies_secrets { Ok(()) } else { rights::end_copying(worker, account, &hub.side.uid).await }
    }

    fn rights(&self) -> Result<Vec<Value>> {
        let for_secrets = if self.copies_secrets { self.account.secret_rights()? } else { Vec::new() };
        Ok([self.account.objects()?, for_secrets].concat())
    }

    fn print(&self, part: Part) -> Result<()> {
        let on_worker = [self.rights()?, self.namespaces.clone(), self.agent.clone()].concat();
        let mut on_hub = vec![self.worker_cluster()];
        match self.account.plugin_user {
            Some(_) => on_hub.push(self.stored.object(&self.hub, &self.address.kubeconfig(None))),
            None => {
                warn(format!("The token and the hub's Secret {} are not printed; join makes them.", self.stored.key))
            }
        }
        for (side, title, objects) in [(Part::Worker, "worker", on_worker), (Part::Hub, "hub", on_hub)] {
            for object in objects.iter().filter(|_| part == side || part == Part::Both) {
                print(&format!("---\n# For the {title}.\n{}", serde_saphyr::to_string(object)?))?;
            }
        }
        Ok(())
    }

    /// The other fields are the operator's.
    fn worker_cluster(&self) -> Value {
        let mut annotations = json!({names::JOINED_CONTEXT: self.worker.context});
        self.account.plugin_user.iter().for_each(|user| annotations[names::JOINED_USER] = json!(user));
        json!({
            "apiVersion": "jobferry.io/v1alpha1",
            "kind": "WorkerCluster",
            "metadata": {"name": self.hub.name, "annotations": annotations},
            "spec": {"kubeconfigSecretRef": {"name": self.stored.key.name, "key": self.stored.field}, "copySecrets": self.copies_secrets},
        })
    }
}

impl Hub {
    async fn open(target: &Target) -> Result<Self> {
        let side = Side::open("hub", target.kubeconfig.clone(), target.hub_context.clone()).await?;
        let Some(all) = side.list_if_served(&WORKER_CLUSTERS.all()).await? else {
            bail!("jobferry is not installed on {}; name the hub with --hub-context", side.context);
        };
        let all: Vec<_> = all.iter().map(|each| Registration::decode(&each.to_string())).collect::<Result<_, _>>()?;
        let (mut own, others): (Vec<_>, _) = all.into_iter().partition(|each| *each.id.key.name == target.name);
        Ok(Self { side, name: target.name.clone(), own: own.pop(), others })
    }

    /// A wrong context must not touch another worker's account.
    async fn open_worker(&self, target: &Target) -> Result<Side> {
        let context = target.context.clone().or_else(|| self.annotation(names::JOINED_CONTEXT));
        let secret = self.side.find(&SECRETS.at(&Key::new(names::NAMESPACE, &self.name))).await?.unwrap_or_default();
        let noted = secret["metadata"]["annotations"][names::JOINED_CONTEXT].as_str();
        let context = context.unwrap_or(noted.unwrap_or(&self.name).into());
        let worker = Side::open("worker (--context)", target.kubeconfig.clone(), Some(context.clone())).await?;
        ensure!(worker.uid != self.side.uid, "{context} is the hub itself; name the hub with --hub-context");
        let is_same = |known: &Registration| known.status.cluster_uid.as_ref().map(|uid| *uid == *worker.uid);
        if let Some(other) = self.others.iter().find(|other| is_same(other) == Some(true)) {
            bail!("{context} is the cluster of the worker {}", other.id.key.name);
        }
        ensure!(self.own.as_ref().and_then(is_same) != Some(false), "{} is another cluster than {context}", self.name);
        Ok(worker)
    }

    fn annotation(&self, key: &str) -> Option<String> {
        self.own.as_ref()?.annotations.get(key).cloned()
    }

    fn path(&self) -> String {
        WORKER_CLUSTERS.at(&Key::global(&self.name.as_str().into()))
    }

    async fn registration(&self) -> Result<Option<Registration>> {
        let found = self.side.find(&self.path()).await?;
        Ok(found.map(|object| Registration::decode(&object.to_string())).transpose()?)
    }

    async fn await_ready(&self, digest: &str, timeout: Duration) -> Result<()> {
        let (name, mut shown) = (&self.name, None);
        let wait = side::poll(async || {
            let Registration { status, .. } = self.registration().await?.context("it was deleted meanwhile")?;
            let Some(ready) = status.conditions.first() else { return Ok(None) };
            // Ready may still be about the kubeconfig that it had before.
            if ready.status == "True" {
                return Ok((status.kubeconfig_digest.as_deref() == Some(digest)).then(|| ready.message.clone()));
            }
            if shown.replace(ready.reason.clone()).as_ref() != Some(&ready.reason) {
                say(format!("Waiting: {}", ready.message));
            }
            Ok(None)
        });
        if let Ok(message) = tokio::time::timeout(timeout, wait).await {
            return message.map(|message| say(format!("{name} is Ready. {message}")));
        }
        match shown.as_deref() {
            None => bail!("the hub has said nothing of {name} within {timeout:?}; is `jobferry hub` running?"),
            Some(reason @ ("Unreachable" | "TLSFailed")) => {
                bail!("{name} is not Ready ({reason}); if the hub needs another address, join again with --server")
            }
            Some(reason) => bail!("{name} is not Ready ({reason})"),
        }
    }
}

/// It names a Secret and is a label's value.
fn dns_name(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= 63 && text.split('.').all(names::is_dns_label);
    is_valid.then(|| text.into()).ok_or("use at most 63 lower-case letters, digits, '-' and '.'")
}
