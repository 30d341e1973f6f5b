//! Stands in for the log endpoint of a cluster's kubelets.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    sync::Arc,
    thread,
};

use anyhow::Result;
use jobferry::client::paths::NODES;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{Cluster, RUNTIME, objects::key};

/// It takes `NAMESPACE/POD/CONTAINER?QUERY`, and writes that log.
type Writer = dyn Fn(&str, &mut dyn Write) -> io::Result<()> + Send + Sync;

pub struct KubeletLogs {
    _task: JoinSet<()>,
}

impl KubeletLogs {
    /// It serves the nodes that the cluster has now, until it is dropped.
    pub fn start(
        cluster: &Cluster,
        write: impl Fn(&str, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let tls = cluster.lab.tls()?;
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
        });
        for node in cluster.list(&NODES.all()) {
            cluster.patch(&NODES.status_at(&key(&node)), json!({"status": status}));
        }
        let (write, mut task) = (Arc::new(write), JoinSet::new());
        let accept = async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, write) = (tls.clone(), write.clone());
                thread::spawn(move || answer(stream.into_std()?, tls, &*write));
            }
        };
        task.spawn_on(accept, RUNTIME.handle());
        Ok(Self { _task: task })
    }
}

fn answer(stream: TcpStream, tls: Arc<ServerConfig>, write: &Writer) -> Result<()> {
    stream.set_nonblocking(false)?;
    let mut stream = StreamOwned::new(ServerConnection::new(tls)?, stream);
    let head: Vec<_> =
        BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = head.first().and_then(|line| line.split(' ').nth(1)?.strip_prefix("/containerLogs/"));
    stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
    write(target.unwrap_or_default(), &mut stream)?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}
