//! A smaller size for a pod, written as in `jobferry.io/min-resources`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::PodResources;
use crate::{
    observe::Name,
    placement::{
        Quantity,
        quantity::{is_bytes, spell},
    },
};

/// For each resource, the amount of the container that asks for the most of it. Empty is the full size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size(pub Vec<(Name, i64)>);

impl Size {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it makes sense as this pod's minimum.
    pub fn check(&self, pod: &PodResources) -> Result<(), String> {
        self.0.iter().try_for_each(|(resource, least)| match pod.main_container(resource) {
            _ if pod.pod_level.request_of(resource).is_some() => Err(format!("{resource} is set for the whole pod")),
            None => Err(format!("no container asks for {resource}")),
            Some((_, full)) if full < *least => {
                Err(format!("its {resource} is more than the {} that the Job asks for", spell(resource, full.into())))
            }
            Some(_) => Ok(()),
        })
    }

    /// A limit that equals its request shrinks with it.
    pub fn apply(&self, pod: &mut PodResources) {
        for (resource, amount) in &self.0 {
            let Some((index, full)) = pod.main_container(resource) else { continue };
            let container = &mut pod.containers[index];
            let set = [&mut container.requests, &mut container.limits].into_iter().filter_map(|q| q.get_mut(resource));
            for quantity in set.filter(|quantity| quantity.amount_of(resource) == full) {
                *quantity = Quantity::from_amount(resource, *amount);
            }
        }
    }

    /// The largest size from this minimum up that `fits`. Resources that are named earlier grow first.
    pub fn largest(&self, pod: &PodResources, mut fits: impl FnMut(&Self) -> bool) -> Self {
        let mut size = self.clone();
        for (position, (resource, least)) in self.0.iter().enumerate() {
            let full = pod.main_container(resource).map_or(*least, |(_, full)| full);
            let step = step(resource, *least, full);
            let (mut fitting, mut most) = (0, (full - least) / step);
            while fitting < most {
                let steps = most - (most - fitting) / 2;
                size.0[position].1 = least + steps * step;
                (fitting, most) = if fits(&size) { (steps, most) } else { (fitting, steps - 1) };
            }
            size.0[position].1 = least + fitting * step;
        }
        size.0.retain(|(resource, amount)| pod.main_container(resource).is_some_and(|(_, full)| *amount < full));
        size
    }
}

/// Whole cores stay whole, since only those can be pinned. Huge pages must.
fn step(resource: &str, least: i64, full: i64) -> i64 {
    let page = resource.strip_prefix("hugepages-").and_then(|size| size.parse::<Quantity>().ok());
    let round = match page {
        Some(page) => page.amount_of(resource).max(1),
        None if is_bytes(resource) => 1 << 20,
        None if resource == "cpu" => 1000,
        None => 1,
    };
    if least % round == 0 && full % round == 0 { round } else { 1 }
}

impl PodResources {
    /// The position of the first container that asks for the most of a resource, and how much.
    pub fn main_container(&self, resource: &str) -> Option<(usize, i64)> {
        let amounts =
            self.containers.iter().map(|each| each.request_of(resource).unwrap_or_default().amount_of(resource));
        amounts.enumerate().rev().max_by_key(|(_, amount)| *amount).filter(|(_, amount)| *amount > 0)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut size = Self::default();
        for part in text.split([',', '\n']).map(str::trim).filter(|part| !part.is_empty()) {
            let malformed = || format!("{part:?} is not a resource and a quantity, such as nvidia.com/gpu=2");
            let (resource, quantity) = part.split_once('=').ok_or_else(malformed)?;
            let resource = resource.trim();
            let amount = quantity.trim().parse::<Quantity>().map_err(|_| malformed())?.amount_of(resource);
            if amount == 0 {
                return Err(format!("its {resource} must be more than 0"));
            }
            if size.0.iter().any(|(known, _)| &**known == resource) {
                return Err(format!("it names {resource} twice"));
            }
            size.0.push((resource.into(), amount));
        }
        Ok(size)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = self.0.iter().map(|(name, amount)| format!("{name}={}", spell(name, (*amount).into())));
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::placement::PodSpec;

    fn pod() -> PodResources {
        let helper = json!({"resources": {"requests": {"cpu": "1"}}});
        let main =
            json!({"resources": {"requests": {"cpu": "8"}, "limits": {"cpu": "16", "a/gpu": "4", "memory": "8Gi"}}});
        serde_json::from_value::<PodSpec>(json!({"containers": [helper, main]})).unwrap().resources()
    }

    #[test]
    fn each_resource_grows_as_far_as_it_fits() {
        let least: Size = " a/gpu = 2, cpu=4,\nmemory=1Gi,".parse().unwrap();
        let fits = |size: &Size| {
            let mut pod = pod();
            size.apply(&mut pod);
            assert_eq!(pod.limits().get("cpu"), 16_000);
            pod.request().get("a/gpu") <= 3 && pod.request().get("cpu") <= 7500
        };
        assert_eq!(least.largest(&pod(), fits).to_string(), "a/gpu=3,cpu=6");
    }

    #[test]
    fn each_mistake_is_named() {
        let mistakes = [
            ("a/gpu: 2", "\"a/gpu: 2\" is not a resource and a quantity"),
            ("memory=1GB", "\"memory=1GB\" is not"),
            ("gpu=2", "no container asks for gpu"),
            ("a/gpu=5", "more than the 4 that"),
            ("cpu=-1", "more than 0"),
            ("cpu=1,cpu=2", "twice"),
        ];
        for (text, expected) in mistakes {
            let error = text.parse::<Size>().and_then(|size| size.check(&pod())).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
