//! A server for tests, which gives the answers that it was told to.

use std::sync::{Arc, Mutex};

use axum::Router;
use http::{StatusCode, Uri, header::RETRY_AFTER};
use tokio::net::TcpListener;

use super::Api;
use crate::observe::{Decoded, Meta};

pub const TOO_MANY: (u16, &str) = (429, "{}");

/// Also returns the URLs that it has been asked for. After its last answer it fails.
pub async fn server(answers: &'static [(u16, &str)]) -> (Api, Arc<Mutex<Vec<String>>>) {
    let (listener, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    let log = asked.clone();
    let answer = async move |url: Uri| {
        let mut log = log.lock().unwrap();
        let (code, body) = answers.get(log.len()).copied().unwrap_or((500, ""));
        log.push(url.to_string());
        (StatusCode::from_u16(code).unwrap(), [(RETRY_AFTER, "1")], body)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    (Api::new(&config).unwrap(), asked)
}

pub fn name(json: &str) -> Decoded<Option<String>> {
    Ok(Some(Meta::of(json)?.name.to_string()))
}
