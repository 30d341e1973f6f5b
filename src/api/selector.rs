//! Label selectors. Doc comments here become the CRDs' descriptions.

use std::str::FromStr;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::observe::Labels;

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Selector {
    /// Labels that must all have these values.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    match_labels: Labels,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "atomic"))]
    match_expressions: Vec<Expression>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)")
    .message("In and NotIn need values; Exists and DoesNotExist take none"))]
pub struct Expression {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    operator: String,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    values: Vec<String>,
}

impl Selector {
    /// Another project's CRD may let a malformed selector in. It then matches nothing.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|each| each.is_well_formed() && each.matches(label(&each.key)))
    }

    pub fn is_well_formed(&self) -> bool {
        self.match_expressions.iter().all(Expression::is_well_formed)
    }

    pub fn reads(&self, key: &str) -> bool {
        self.match_labels.contains_key(key) || self.match_expressions.iter().any(|each| each.key == key)
    }

    pub fn require(&mut self, key: &str, operator: &str, values: &[&str]) {
        let values = values.iter().map(|value| value.to_string()).collect();
        self.match_expressions.push(Expression { key: key.into(), operator: operator.into(), values });
    }

    /// Adds one requirement in the syntax of `kubectl get -l`.
    fn parse_requirement(&mut self, text: &str) -> Option<()> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (is_negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_start()));
        let (key, rest) = text.split_at(text.find(|c| !is_word(c) && c != '/').unwrap_or(text.len()));
        let (operator, rest) = rest.trim_start().split_at_checked(operator_length(rest.trim_start()))?;
        let set = || Some(rest.trim().strip_circumfix('(', ')')?.split(',').map(str::trim).collect());
        let (operator, values): (_, Vec<_>) = match (is_negated, operator) {
            (true, "") if rest.is_empty() => ("DoesNotExist", vec![]),
            (false, "") if rest.is_empty() => ("Exists", vec![]),
            (false, "=" | "==") => ("In", vec![rest.trim()]),
            (false, "!=") => ("NotIn", vec![rest.trim()]),
            (false, "in") => ("In", set()?),
            (false, "notin") => ("NotIn", set()?),
            _ => return None,
        };
        let is_valid = !key.is_empty() && values.iter().all(|value| value.chars().all(is_word));
        is_valid.then(|| self.require(key, operator, &values))
    }
}

fn operator_length(text: &str) -> usize {
    ["==", "!=", "=", "in", "notin"].iter().find(|operator| text.starts_with(**operator)).map_or(0, |found| found.len())
}

/// The syntax of `kubectl get -l`. The error is the requirement that is wrong.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut selector, mut is_in_set) = (Self::default(), false);
        let parts = text.split(|c| {
            is_in_set = c == '(' || (is_in_set && c != ')');
            c == ',' && !is_in_set
        });
        for part in parts.map(str::trim).filter(|part| !part.is_empty()) {
            selector.parse_requirement(part).ok_or(part)?;
        }
        Ok(selector)
    }
}

impl Expression {
    /// Node affinity also has `Gt` and `Lt`.
    pub fn matches(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            other => value.zip(self.values.first()).is_some_and(|(value, bound)| compares(value, other, bound)),
        }
    }

    fn is_well_formed(&self) -> bool {
        matches!((self.operator.as_str(), self.values.len()), ("In" | "NotIn", 1..) | ("Exists" | "DoesNotExist", 0))
    }
}

/// `Gt` and `Lt` on integers. Anything else is no match.
pub fn compares(value: &str, operator: &str, bound: &str) -> bool {
    match (value.parse::<i64>(), operator, bound.parse::<i64>()) {
        (Ok(value), "Gt", Ok(bound)) => value > bound,
        (Ok(value), "Lt", Ok(bound)) => value < bound,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(text: &str) -> Result<bool, String> {
        let labels = Labels::from([("region".into(), "eu".into()), ("example.com/in".into(), String::new())]);
        Ok(text.parse::<Selector>()?.matches(|key| labels.get(key).map(String::as_str)))
    }

    #[test]
    fn text_is_read_as_kubectl_reads_it() {
        for text in ["", "region=eu", " region == eu ,\n!gpu\n", "region in (us, eu),tier notin(a)", "example.com/in="]
        {
            assert_eq!(selects(text), Ok(true), "{text:?}");
        }
        for text in ["region!=eu", "gpu", "! region", "region notin (eu,us)", "region=eu,tier=a"] {
            assert_eq!(selects(text), Ok(false), "{text:?}");
        }
    }

    #[test]
    fn the_error_is_the_part_that_is_wrong() {
        for text in ["region: eu", "=eu", "region in eu", "region in (eu", "!region=eu", "region=e u", "a=b=c", "é"] {
            assert_eq!(selects(&format!("tier=a, {text}")), Err(text.into()));
        }
    }
}
