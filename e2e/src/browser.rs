//! A headless Chromium, driven through ChromeDriver.

use std::{process::Child, sync::Arc};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    Lab, free_port,
    objects::{items, text},
    until,
};

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
];

pub struct Browser {
    session: String,
    driver: Child,
    _lab: Arc<Lab>,
}

impl Browser {
    pub fn start(lab: &Arc<Lab>) -> Result<Self> {
        let find = |name| which::which(name).with_context(|| format!("install chromium and chromium-driver: {name}"));
        let (port, mut command) = (free_port(), lab.command(find("chromedriver")?));
        command.arg(format!("--port={port}")).env("PATH", std::env::var_os("PATH").unwrap_or_default());
        let driver = lab.spawn(&format!("chromedriver-{port}"), command.env("TMPDIR", &lab.folder))?;
        let mut browser = Self { session: format!("http://127.0.0.1:{port}/session"), driver, _lab: lab.clone() };
        until("ChromeDriver listens", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        // Chromium does not start as root with its sandbox.
        let flags = FLAGS.into_iter().chain(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({
            "goog:chromeOptions": {"binary": find("chromium")?, "args": Vec::from_iter(flags)},
            "goog:loggingPrefs": {"browser": "WARNING"},
        });
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": options}}))?;
        browser.session += &format!("/{}", text(&started["sessionId"]));
        Ok(browser)
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        let mut answer = http().post(format!("{}{path}", self.session)).send(body.to_string())?;
        let value = serde_json::from_reader::<_, Value>(answer.body_mut().as_reader())?["value"].take();
        ensure!(answer.status().is_success(), "{path}: {}", value["message"]);
        Ok(value)
    }

    #[track_caller]
    pub fn open(&self, address: &str) {
        self.post("/url", json!({"url": address})).unwrap();
    }

    /// The value of a JavaScript expression, awaited.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    /// What a reader sees in the first element that matches.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let element = format!("document.querySelector({selector:?})");
        text(&self.evaluate(&format!("{element}?.checkVisibility() ? {element}.innerText : ''"))).into()
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, part: &str) -> String {
        until(&format!("{selector} shows {part:?}"), || Some(self.text(selector)).filter(|text| text.contains(part)))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.act(selector, "value", json!({"text": keys}));
    }

    /// The page may replace the element between finding and using it.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        until(&format!("{selector} takes a {action}"), || {
            let found = self.post("/element", json!({"using": "css selector", "value": selector})).ok()?;
            self.post(&format!("/element/{}/{action}", text(found.as_object()?.values().next()?)), body.clone()).ok()
        });
    }

    /// The console's errors and warnings since the last call. A blocked load is one.
    pub fn complaints(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({"type": "browser"})).unwrap();
        items(&entries).iter().map(|entry| text(&entry["message"]).into()).collect()
    }

    /// The whole page at this width, as a PNG.
    pub fn screenshot(&self, width: u32) -> Result<Vec<u8>> {
        let call = |name: &str, params: Value| self.post("/goog/cdp/execute", json!({"cmd": name, "params": params}));
        let size = |height| json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        call("Emulation.setDeviceMetricsOverride", size(json!(500)))?;
        call("Emulation.setDeviceMetricsOverride", size(self.evaluate("document.documentElement.scrollHeight")))?;
        Ok(BASE64_STANDARD.decode(text(&call("Page.captureScreenshot", json!({}))?["data"]))?)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = http().delete(&self.session).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}

/// A client for loopback, to which a refusal is an answer.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}
