//! Reads a pod's affinity. Of the rules between pods, only required anti-affinity on one node is modelled.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::keys;
use super::scheduling::{Expression, LabelSelector};
use crate::engine::placement::{AntiAffinity, Labels, NAME_LABEL, Namespaces, Requirement, Selector, Test};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Affinity {
    node_affinity: Option<Rules<NodeTerms, IgnoredAny>>,
    pod_affinity: Option<PodRules>,
    pod_anti_affinity: Option<PodRules>,
}

#[derive(Deserialize)]
struct Rules<Required, Preferred> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Required>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Vec<Preferred>>,
}

type PodRules = Rules<Vec<PodTerm>, WeightedPodTerm>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeTerms {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeTerm {
    match_expressions: Option<Vec<Expression>>,
    /// The only field that can be matched is the node's name.
    match_fields: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<LabelSelector>,
    match_label_keys: Option<Vec<String>>,
    mismatch_label_keys: Option<Vec<String>>,
    namespaces: Option<Vec<String>>,
    namespace_selector: Option<LabelSelector>,
    topology_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WeightedPodTerm {
    pod_affinity_term: PodTerm,
}

impl Affinity {
    pub fn node_terms(&self) -> Result<Vec<Selector>, String> {
        let terms =
            self.node_affinity.iter().flat_map(|rules| &rules.required).flat_map(|all| &all.node_selector_terms);
        let read = |term: &NodeTerm| {
            let labels = term.match_expressions.iter().flatten().map(|rule| (rule.key.as_str(), rule));
            let all = labels.chain(term.match_fields.iter().flatten().map(|rule| (NAME_LABEL, rule)));
            all.map(|(key, rule)| Ok(Requirement { key: key.into(), test: rule.test()? }))
                .collect::<Result<_, String>>()
                .map(Selector)
        };
        terms.map(read).collect::<Result<_, _>>().map_err(|error| format!("nodeAffinity: {error}"))
    }

    pub fn anti_affinity(&self, own: &Labels) -> Result<Vec<AntiAffinity>, String> {
        let terms = self.pod_anti_affinity.iter().flat_map(|rules| &rules.required).flatten();
        let on_one_node = terms.filter(|term| term.topology_key.as_deref() == Some(keys::HOSTNAME));
        let anti_affinity = on_one_node.filter_map(|term| {
            Some(term.label_selector.as_ref()?.to_selector().map(|selector| term.to_engine(selector, own)))
        });
        anti_affinity.collect::<Result<_, _>>().map_err(|error| format!("podAntiAffinity: {error}"))
    }

    /// Whether it has a required rule between pods that `anti_affinity` leaves out.
    pub fn is_unmodelled(&self) -> bool {
        let mut apart = self.pod_anti_affinity.iter().flat_map(|rules| &rules.required).flatten();
        self.pod_affinity.iter().flat_map(|rules| &rules.required).flatten().next().is_some()
            || apart.any(|term| term.topology_key.as_deref() != Some(keys::HOSTNAME))
    }

    pub fn crosses_namespaces(&self) -> bool {
        [&self.pod_affinity, &self.pod_anti_affinity].into_iter().flatten().any(|rules| {
            let preferred = rules.preferred.iter().flatten().map(|weighted| &weighted.pod_affinity_term);
            let mut terms = rules.required.iter().flatten().chain(preferred);
            terms.any(|term| term.namespace_selector.is_some() || term.namespaces.iter().flatten().next().is_some())
        })
    }
}

impl PodTerm {
    /// A namespace selector with tests in it is taken to match nothing, which leans towards trying.
    fn to_engine(&self, mut selector: Selector, own: &Labels) -> AntiAffinity {
        for (keys, test) in [(&self.match_label_keys, Test::In as fn(_) -> _), (&self.mismatch_label_keys, Test::NotIn)]
        {
            let known = keys.iter().flatten().filter_map(|key| own.get_key_value(key));
            selector
                .0
                .extend(known.map(|(key, value)| Requirement { key: key.clone(), test: test(vec![value.clone()]) }));
        }
        let listed: Vec<_> = self.namespaces.iter().flatten().map(|name| name.as_str().into()).collect();
        let namespaces = match self.namespace_selector.as_ref().map(LabelSelector::to_selector) {
            Some(Ok(Selector(tests))) if tests.is_empty() => Namespaces::All,
            None if listed.is_empty() => Namespaces::Own,
            _ => Namespaces::Listed(listed),
        };
        AntiAffinity { selector, namespaces }
    }
}
