//! Taints, tolerations and selectors as the API spells them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::Stamp;
use crate::engine::placement::{self, Labels, Requirement, Selector, Test};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
    pub time_added: Option<Stamp>,
}

impl From<&Taint> for placement::Taint {
    fn from(taint: &Taint) -> Self {
        Self { key: taint.key.clone(), value: taint.value.clone().unwrap_or_default(), effect: taint.effect.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-rules" = [
    ["has(self.key) || (has(self.operator) && self.operator == 'Exists')", "operator must be Exists when there is no key"],
    ["!has(self.value) || !has(self.operator) || self.operator != 'Exists'", "value must be absent when operator is Exists"],
    ["!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')", "tolerationSeconds needs the effect NoExecute"],
]))]
pub struct Toleration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Equal", "Exists"]))]
    pub operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl From<&Toleration> for placement::Toleration {
    fn from(toleration: &Toleration) -> Self {
        let any_value = toleration.operator.as_deref() == Some("Exists");
        Self {
            key: toleration.key.clone().unwrap_or_default(),
            value: (!any_value).then(|| toleration.value.clone().unwrap_or_default()),
            effect: toleration.effect.clone().unwrap_or_default(),
        }
    }
}

/// What sends a pod to some nodes, and lets it onto them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Scheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    /// Those of a template. A pod that exists has none here.
    #[serde(skip)]
    pub gates: Vec<String>,
}

impl Scheduling {
    pub fn has_gate(&self, name: &str) -> bool {
        self.gates.iter().any(|gate| gate == name)
    }

    pub fn is_within(&self, whole: &Self) -> bool {
        self.node_selector.iter().all(|(key, value)| whole.node_selector.get(key) == Some(value))
            && self.tolerations.iter().all(|toleration| whole.tolerations.contains(toleration))
            && self.gates.iter().all(|gate| whole.gates.contains(gate))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must all be present with these values.
    pub match_labels: Option<Labels>,
    /// Tests that must all pass.
    pub match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expression {
    #[serde(alias = "scopeName")]
    pub key: String,
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: String,
    pub values: Option<Vec<String>>,
}

impl From<&Requirement> for Expression {
    fn from(Requirement { key, test }: &Requirement) -> Self {
        let (operator, values) = match test {
            Test::In(values) => ("In", Some(values.clone())),
            Test::NotIn(values) => ("NotIn", Some(values.clone())),
            Test::Exists => ("Exists", None),
            Test::DoesNotExist => ("DoesNotExist", None),
            Test::Above(bound) => ("Gt", Some(vec![bound.to_string()])),
            Test::Below(bound) => ("Lt", Some(vec![bound.to_string()])),
        };
        Self { key: key.clone(), operator: operator.into(), values }
    }
}

impl Expression {
    pub fn test(&self) -> Result<Test, String> {
        let values = self.values.clone().unwrap_or_default();
        let bound = values.first().and_then(|value| value.parse().ok());
        match (self.operator.as_str(), bound) {
            ("In", _) if !values.is_empty() => Ok(Test::In(values)),
            ("NotIn", _) if !values.is_empty() => Ok(Test::NotIn(values)),
            ("Exists", _) => Ok(Test::Exists),
            ("DoesNotExist", _) => Ok(Test::DoesNotExist),
            ("Gt", Some(bound)) => Ok(Test::Above(bound)),
            ("Lt", Some(bound)) => Ok(Test::Below(bound)),
            (operator, _) => {
                Err(format!("the test of {} has the operator {operator:?} with the values {values:?}", self.key))
            }
        }
    }
}

impl LabelSelector {
    pub fn to_selector(&self) -> Result<Selector, String> {
        let equal = self.match_labels.iter().flatten().map(|(key, value)| Ok((key, Test::In(vec![value.clone()]))));
        let tested =
            self.match_expressions.iter().flatten().map(|expression| Ok((&expression.key, expression.test()?)));
        let each = equal
            .chain(tested)
            .map(|rule: Result<_, String>| rule.map(|(key, test)| Requirement { key: key.clone(), test }));
        each.collect::<Result<_, _>>().map(Selector)
    }
}
