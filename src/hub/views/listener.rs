//! Accepts connections. With HTTP/1.1 each log has its own, so a slow reader holds up no other.

use std::{sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

use super::front_proxy::FrontProxy;

/// Anyone who reaches the port can open one, and must not use up the dispatcher's file descriptors.
const MAX_HANDSHAKES: usize = 256;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// For a request's head, and for the part of a log that its reader has not taken.
const BUFFER_BYTES: usize = 128 << 10;
/// Each of a user's groups takes one.
const MAX_HEADERS: usize = 2048;

pub async fn serve(mut listener: TcpListener, front_proxy: watch::Receiver<Option<FrontProxy>>, routes: Router) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Ok(handshake) = handshakes.clone().acquire_owned().await {
        // axum's waits and tries again after an error.
        let (stream, _) = Listener::accept(&mut listener).await;
        if let Some(front_proxy) = front_proxy.borrow().clone() {
            tokio::spawn(converse(stream, front_proxy, handshake, routes.clone()));
        }
    }
}

async fn converse(stream: TcpStream, front_proxy: FrontProxy, handshake: OwnedSemaphorePermit, routes: Router) {
    _ = stream.set_nodelay(true);
    let Ok(Some(stream)) = timeout(HANDSHAKE_DEADLINE, front_proxy.admit(stream)).await else { return };
    drop(handshake);
    let mut http = http1::Builder::new();
    http.max_buf_size(BUFFER_BYTES).max_headers(MAX_HEADERS);
    _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await;
}
