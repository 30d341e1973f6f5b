use std::collections::BTreeMap;

use super::*;

const STEPS: usize = 5000;

fn wild(seed: u64) -> Plan {
    Plan { seed, steps: STEPS, has_faults: true, ..Plan::default() }
}

fn explore(seeds: impl Iterator<Item = u64>) -> BTreeMap<String, usize> {
    let mut seen = BTreeMap::new();
    for seed in seeds {
        let report = run(wild(seed)).unwrap_or_else(|error| panic!("{error:#}"));
        report.seen.into_iter().for_each(|(name, times)| *seen.entry(name).or_default() += times);
    }
    seen
}

#[test]
fn the_promises_hold_under_faults() {
    let mut seen = explore(0..40);
    let steps = [
        "seed_mirror",
        "suspend_mirror",
        "retire_mirror",
        "delete_mirror",
        "delete_pod",
        "inspect_mirror",
        "read_job",
        "write_copy",
        "delete_copy",
    ];
    let causes = [
        "Suspend",
        "Drain",
        "Preempted",
        "StartTimeout",
        "Refused",
        "MirrorDeleted",
        "WorkerNotReady",
        "WorkerLost",
        "OutOfService",
    ];
    // Which seeds reach the rare ones changes with the model.
    let mut further = 40..120;
    while let Some(missed) = steps.iter().chain(&causes).find(|name| !seen.contains_key(**name)) {
        assert!(!further.is_empty(), "the runs never got to {missed}");
        seen.extend(explore(further.next().into_iter()));
    }
}

#[test]
fn a_crash_after_any_write_breaks_no_promise() {
    let plan = Plan { seed: 1, steps: 2000, ..Plan::default() };
    let writes = run(plan).unwrap().writes;
    assert!(writes > 50);
    for write in 1..=writes {
        run(Plan { crash_after_write: Some(write), ..plan }).unwrap_or_else(|error| panic!("{error:#}"));
    }
}

#[test]
fn sabotage_is_caught() {
    let expected = [
        (Sabotage::MirrorBeforeRecord, "two live copies"),
        (Sabotage::UnconditionalRecord, "went back"),
        (Sabotage::NoSeed, "work redone"),
    ];
    for (sabotage, complaint) in expected {
        let complains = |plan| run(plan).is_err_and(|error| error.root_cause().to_string().contains(complaint));
        let seed = (0..200).find(|seed| complains(Plan { sabotage: Some(sabotage), ..wild(*seed) }));
        assert!(seed.is_some_and(|seed| run(wild(seed)).is_ok()), "{sabotage:?}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let [first, second] = [7, 7].map(|seed| format!("{:?}", run(wild(seed)).unwrap().histories));
    assert_eq!(first, second);
}

#[test]
#[ignore = "run by make soak"]
fn ten_million_steps() {
    let seeds = 1000..1000 + 10_000_000 / STEPS as u64;
    println!("{:?}", explore(seeds));
}
