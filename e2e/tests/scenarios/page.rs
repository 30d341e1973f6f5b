//! `jobferry ui`. `make test-ui` runs those that need Chromium.

use std::sync::atomic::{AtomicU32, Ordering};

use jobferry::client::paths::QUEUES;
use sandbox::{Browser, KubeletLogs, http};

use crate::{
    commands::{CONTROLS, HOSTILE},
    prelude::*,
};

/// The hostile text is there to read, and did nothing.
#[track_caller]
fn assert_harmless(browser: &Browser, selector: &str) {
    let shown = browser.await_text(selector, "<script>alert(1)</script>");
    assert!(!shown.contains(CONTROLS), "{shown:?}");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main script').length"), 0);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn the_page_answers_only_its_user_and_passes_nothing_on_to_the_hub() {
    let stage = Stage::empty();
    stage.submit_saying("hostile", HOSTILE);
    let (_ui, address) = stage.terminal().serve_page().unwrap();
    let origin = address.rsplitn(3, '/').last().unwrap();

    let mut answer = http().get(&address).call().unwrap();
    assert_contains(answer.headers()["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    let page = answer.body_mut().read_to_string().unwrap();
    assert!(page.contains("alert(1)") && !page.contains("<script>") && !page.contains(CONTROLS), "{page}");

    for (request, code) in [
        (http().get(origin), 403),
        (http().get(format!("{origin}/guess/")), 403),
        (http().get(&address).header("host", "site.example"), 403),
        (http().get(&address).header("origin", "https://site.example"), 403),
        (http().get(&address).header("sec-fetch-site", "cross-site"), 403),
        (http().get(format!("{address}api/v1/secrets")), 404),
        (http().get(format!("{address}?page=last")), 400),
        (http().delete(&address), 405),
    ] {
        let (what, mut answer) = (format!("{request:?}"), request.call().unwrap());
        assert_eq!(answer.status(), code, "{what}");
        assert!(!answer.body_mut().read_to_string().unwrap().contains("hostile"), "{what}");
    }
    let port = origin.rsplit(':').next().unwrap();
    assert_contains(stage.terminal().complaint(&format!("ui --port {port}")), "cannot listen on 127.0.0.1");
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_the_page_follows_the_fleet_and_hostile_text_stays_text() {
    let stage = Stage::with_gpus(&[4], &[]);
    let (ui, address) = stage.terminal().serve_page().unwrap();
    let browser = Browser::start(&stage.hub.lab).unwrap();
    browser.open(&address);
    browser.await_text("#jobs", "No Jobs found");
    browser.await_text("#workers", "does not serve room and held nodes");

    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}});
    let spec = json!({"namespaceSelector": selector, "limit": gpus(16)});
    let queue = json!({"apiVersion": "jobferry.io/v1alpha1", "kind": "Queue", "metadata": {"name": "vision"}});
    stage.hub.create(&QUEUES.all(), merged(queue, json!({"spec": spec})));
    stage.start_on_east("train", asking(3));
    stage.submit("big", asking(8));
    stage.submit_saying("hostile", HOSTILE);
    stage.set_worker(&stage.west, json!({"cordon": true}));
    browser.await_text("#workers", "Cordoned");
    browser.await_text("#queues", "3 of 16 used");
    browser.await_text("#jobs", "train\tRunning\teast");
    assert_harmless(&browser, "#jobs");

    browser.click("#states a[href$=Waiting]");
    assert!(!browser.await_text("#jobs", "of 2").contains("train"));
    browser.type_into("#search", "ONERROR");
    assert!(!browser.await_text("#jobs", "of 1").contains("big"));
    assert_eq!(browser.evaluate("document.activeElement.value"), "ONERROR");
    browser.click("#jobs td a");
    assert_harmless(&browser, "#job");
    browser.await_text("#log", "does not serve logs");

    // A link that somebody else made.
    browser.open(&paths::with(&paths::with(&format!("{address}job"), "name", HOSTILE), "container", HOSTILE));
    assert_harmless(&browser, "#job");
    browser.await_text("#job", "There is no such Job");
    let elsewhere = format!("http://127.0.0.1:{}/healthz", stage.replica().port);
    let fetch = format!("fetch({elsewhere:?}, {{mode: 'no-cors'}}).then(() => 'loaded', () => 'blocked')");
    assert_eq!(browser.evaluate(&fetch), "blocked");

    browser.open(&address);
    stage.hub.relay.set(Traffic::Cut);
    browser.await_text("#jobs", "This may be out of date");
    stage.hub.relay.set(Traffic::Flowing);
    assert_eq!(browser.text("#offline"), "");
    drop(ui);
    browser.await_text("#offline", "no longer updated");
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_a_user_of_one_namespace_sees_its_jobs_and_what_is_kept_back() {
    let stage = Stage::empty();
    stage.submit("mine", json!({}));
    let other = stage.add_namespace("other");
    stage.submit_with(json!({"name": "theirs", "namespace": other}), json!({}));
    let (_ui, address) = stage.reader().serve_page().unwrap();
    let browser = Browser::start(&stage.hub.lab).unwrap();
    browser.open(&address);
    browser.await_text("#workers", "Your rights on the hub do not cover workers");
    let page = browser.await_text("main", &format!("these are the Jobs of {}", stage.namespace));
    assert!(page.contains("mine") && !page.contains("theirs"), "{page}");
    browser.click("#jobs td a");
    browser.await_text("#job", "The hub has not taken it up yet");
    browser.await_text("#log", "Your rights on the hub do not cover logs");
    browser.open(&format!("{address}job?namespace={other}&name=theirs"));
    browser.await_text("#job", "There is no such Job");
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_the_aggregated_api_adds_room_held_nodes_explanations_and_logs() {
    let stage = Stage::with_gpus(&[4], &[]);
    let taint = json!({"key": "readiness.k8s.io/gpu-driver", "effect": "NoSchedule"});
    stage.west.create(&NODES.all(), merged(node("west-1", gpus(8)), json!({"spec": {"taints": [taint]}})));
    stage.serve_views();
    let reads = AtomicU32::new(1);
    let _kubelet = KubeletLogs::start(&stage.east, move |target, log| {
        writeln!(log, "{target}\nread {}\n{HOSTILE}", reads.fetch_add(1, Ordering::Relaxed))
    })
    .unwrap();
    let (_ui, address) = stage.terminal().serve_page().unwrap();
    let browser = Browser::start(&stage.hub.lab).unwrap();
    browser.open(&address);
    browser.await_text("#workers", "west-1 readiness.k8s.io/gpu-driver");
    let sweep = stage.submit("sweep", merged(indexed(3, 3), asking(1)));
    stage.submit("big", asking(8)).await_state("Waiting");
    let last = key(&sweep.await_running(&stage.east, 3)[2]);
    browser.await_text("#workers", "1 of 4 free");

    browser.click("#jobs a[href$=big]");
    browser.await_text("#job table", "readiness.k8s.io/gpu-driver");
    browser.await_text("#log", "there is no log yet");

    browser.click("header a");
    browser.click("#jobs a[href$=sweep]");
    assert_harmless(&browser, "#log");
    let first = browser.text("#log");
    until("the log is read again", || (browser.text("#log") != first).then_some(()));
    browser.type_into("[name=index]", "2");
    browser.click("button");
    browser.await_text("#log", &format!("{last}/main?tailLines=500"));
}
