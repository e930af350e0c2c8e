//! The limits on a pod spec, which keep the cost of every later decision about it small.
//!
//! A template past one is refused. A pod that exists cannot be: it is read as well as it can be, and
//! the fault is noted beside the result.

use crate::api::quantity::{MOST_RESOURCES, ResourceList};
use crate::engine::placement::{Selector, Test};
use crate::engine::units::{ResourceName, Resources};

const DEEPEST: usize = 64;
const MOST_CONTAINERS: usize = 256;
const MOST_CLAIMS: usize = 64;
const MOST_TERMS: usize = 10_000;
/// A fault quotes what its author wrote, and ends up in messages.
const LONGEST_FAULT: usize = 1024;
/// Every two are compared, so the node check leaves out any further ones.
pub const MOST_HOST_PORTS: usize = 256;

#[derive(Default)]
pub struct Limits {
    resources: Vec<ResourceName>,
    /// The first one found.
    pub fault: Option<String>,
}

impl Limits {
    pub fn note(&mut self, fault: impl FnOnce() -> String) {
        self.fault.get_or_insert_with(|| shorten(&fault()));
    }

    pub fn or_default<T: Default>(&mut self, read: Result<T, String>) -> T {
        read.unwrap_or_else(|fault| {
            self.note(|| fault);
            T::default()
        })
    }

    /// An amount that is too large is capped, so that a pod which runs with it is still charged.
    pub fn resources(&mut self, list: Option<&ResourceList>, place: impl Fn() -> String) -> Resources {
        let read = list.into_iter().flatten().filter_map(|(name, quantity)| {
            let name = self.known(name)?;
            let amount = quantity.request().or_else(|fault| {
                self.note(|| format!("{}.{name}: {fault}", place()));
                quantity.limit()
            });
            Some((name, amount.ok()?))
        });
        read.collect()
    }

    fn known(&mut self, name: &str) -> Option<ResourceName> {
        if let Some(known) = self.resources.iter().find(|known| known.as_str() == name) {
            return Some(known.clone());
        }
        let name = ResourceName::from(name);
        if self.resources.len() >= MOST_RESOURCES {
            self.note(|| format!("it names more than {MOST_RESOURCES} resources"));
            return name.is_cpu_or_memory().then_some(name);
        }
        self.resources.push(name.clone());
        Some(name)
    }

    pub fn containers(&mut self, count: usize) {
        if count > MOST_CONTAINERS {
            self.note(|| format!("it has {count} containers, and the limit is {MOST_CONTAINERS}"));
        }
    }

    pub fn claims(&mut self, count: usize) {
        if count > MOST_CLAIMS {
            self.note(|| format!("it has {count} resourceClaims, and the limit is {MOST_CLAIMS}"));
        }
    }

    /// Each term is tried on every node.
    pub fn terms<'a>(&mut self, simple: usize, selectors: impl Iterator<Item = &'a Selector>) {
        let size = |test: &Test| match test {
            Test::In(values) | Test::NotIn(values) => values.len(),
            _ => 1,
        };
        let each = selectors.map(|selector| selector.0.iter().map(|rule| size(&rule.test)).sum::<usize>().max(1));
        let count = simple + each.sum::<usize>();
        if count > MOST_TERMS {
            self.note(|| format!("it has {count} tolerations and selector values, and the limit is {MOST_TERMS}"));
        }
    }
}

pub fn shorten(fault: &str) -> String {
    fault[..fault.floor_char_boundary(LONGEST_FAULT)].into()
}

/// A template is copied whole into pods and Workloads, and what is nested too deeply cannot be read for that.
pub fn check_depth(json: &str) -> Result<(), String> {
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} levels deep"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::api::builtin::Pod;
    use crate::api::keys;
    use crate::api::pod_template::Template;
    use crate::engine::units::Amount;

    fn fault(spec: &Value) -> Option<String> {
        serde_json::from_str::<Template>(&json!({"spec": spec}).to_string()).unwrap().0.err()
    }

    fn with_resources(count: usize) -> Value {
        let mut requests: Value = (1..count).map(|n| (format!("a.example.com/r{n}"), "1")).collect();
        requests["cpu"] = "2".into();
        json!({"containers": [{"resources": {"requests": requests}}]})
    }

    #[test]
    fn each_limit_is_met_and_then_passed() {
        let nested =
            |depth| json!({"containers": [], "x": (2..depth).fold(json!("[{\\\"["), |inner, _| json!([inner]))});
        let containers = |count| json!({"containers": vec![json!({}); count]});
        let tolerations = |count| json!({"containers": [], "tolerations": vec![json!({"key": "k"}); count]});
        let claims =
            |count| json!({"containers": [], "resourceClaims": vec![json!({"resourceClaimName": "c"}); count]});
        let cases: [(&dyn Fn(usize) -> Value, usize); 5] =
            [(&nested, 64), (&claims, 64), (&containers, 256), (&with_resources, 256), (&tolerations, 10_000)];
        for (spec, limit) in cases {
            assert_eq!(fault(&spec(limit)), None);
            assert!(fault(&spec(limit + 1)).unwrap().contains(&limit.to_string()), "{limit}");
        }
    }

    #[test]
    fn a_pod_past_a_limit_is_still_charged_and_says_why_if_it_is_gated() {
        let absurd = json!({"containers": [{"resources": {"requests": {"cpu": "2"}, "limits": {"memory": "1e30"}}}]});
        for mut spec in [with_resources(1000), absurd] {
            spec["schedulingGates"] = json!([{"name": keys::GATE}]);
            let pod: Pod = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(pod.occupant.requests.get(&"cpu".into()), Amount::units(2));
            assert_eq!(pod.template.unwrap().0.unwrap_err(), fault(&spec).unwrap());
        }
    }

    #[test]
    fn a_resize_that_no_node_could_grant_is_not_charged() {
        let container = |cpu| json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
        for (reason, charged) in [("Infeasible", 1), ("Deferred", 900)] {
            let conditions = json!([{"type": "PodResizePending", "reason": reason}]);
            let status = json!({"conditions": conditions, "containerStatuses": container("1")});
            let pod: Pod =
                serde_json::from_value(json!({"spec": {"containers": container("900")}, "status": status})).unwrap();
            assert_eq!(pod.occupant.requests.get(&"cpu".into()), Amount::units(charged));
        }
    }
}
