//! The pods of a SparkApplication, as Spark sizes them and its operator completes them.

use serde_json::{Value, json};

use super::flat::{flatten, laid_over};
use super::sets::Set;

const MEBIBYTE: f64 = (1 << 20) as f64;
const LEAST_OVERHEAD: f64 = 384.0;

pub fn sets(application: &Value) -> Result<Vec<Set>, String> {
    ["driver", "executor"].into_iter().map(|name| Role { spec: &application["spec"], name }.set()).collect()
}

struct Role<'a> {
    spec: &'a Value,
    name: &'static str,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.is_number().then(|| value.to_string()))
}

/// A size as Java spells it, in whole MiB. `unit` is what a bare number counts, in bytes.
fn mebibytes(size: &str, unit: f64) -> Result<f64, String> {
    let lower = size.trim().to_ascii_lowercase();
    let (digits, suffix) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let power = ["b", "k", "m", "g", "t", "p"]
        .iter()
        .position(|it| suffix == *it || (*it != "b" && suffix == format!("{it}b")));
    let each = if suffix.is_empty() { Some(unit) } else { power.map(|power| (1_u64 << (10 * power)) as f64) };
    let bytes = digits.parse::<f64>().ok().zip(each).map(|(number, each)| number * each);
    bytes.map(|bytes| (bytes / MEBIBYTE).floor()).ok_or_else(|| format!("{size:.40?} is not a size such as 512m or 2g"))
}

impl Role<'_> {
    fn conf(&self, key: &str) -> Option<String> {
        text(&self.spec["sparkConf"][key.replace("ROLE", self.name)])
    }

    /// A field wins over the property that it stands for.
    fn stated(&self, field: &str, key: &str) -> Option<String> {
        text(&self.spec[self.name][field]).or_else(|| self.conf(key))
    }

    /// In MiB: the heap, its overhead, and what an executor has outside both.
    fn memory(&self) -> Result<f64, String> {
        let size = |stated: Option<String>| stated.map(|size| mebibytes(&size, MEBIBYTE)).transpose();
        let heap = size(self.stated("memory", "spark.ROLE.memory"))?.unwrap_or(1024.0);
        let factor = (self.conf("spark.ROLE.memoryOverheadFactor"))
            .or_else(|| text(&self.spec["memoryOverheadFactor"]))
            .or_else(|| self.conf("spark.kubernetes.memoryOverheadFactor"));
        let factor = match factor {
            Some(text) => (text.trim().parse().ok().filter(|factor: &f64| factor.is_finite() && *factor >= 0.0))
                .ok_or_else(|| format!("the overhead factor {text:.40?} is not a number such as 0.1"))?,
            None if matches!(self.spec["type"].as_str(), Some("Python" | "R")) => 0.4,
            None => 0.1,
        };
        let least = size(self.conf("spark.ROLE.minMemoryOverhead"))?.unwrap_or(LEAST_OVERHEAD);
        let overhead = size(self.stated("memoryOverhead", "spark.ROLE.memoryOverhead"))?;
        let mut all = heap + overhead.unwrap_or((heap * factor).floor().max(least));
        if self.name == "executor" {
            all += size(self.conf("spark.executor.pyspark.memory").filter(|_| self.spec["type"] == "Python"))?
                .unwrap_or(0.0);
            let is_on = self.conf("spark.memory.offHeap.enabled").is_some_and(|it| it.eq_ignore_ascii_case("true"));
            all +=
                self.conf("spark.memory.offHeap.size").filter(|_| is_on).map_or(Ok(0.0), |it| mebibytes(&it, 1.0))?;
        }
        Ok(all)
    }

    fn resources(&self) -> Result<Value, String> {
        let (own, memory) = (&self.spec[self.name], format!("{}Mi", self.memory()?));
        let cores = self.stated("coreRequest", "spark.kubernetes.ROLE.request.cores");
        let cores = cores.or_else(|| self.stated("cores", "spark.ROLE.cores")).unwrap_or("1".into());
        let most = text(&own["memoryLimit"]).and_then(|size| mebibytes(&size, MEBIBYTE).ok());
        let mut limits = json!({"memory": most.map_or(memory.clone(), |most| format!("{most}Mi"))});
        if let Some(cores) = self.stated("coreLimit", "spark.kubernetes.ROLE.limit.cores") {
            limits["cpu"] = cores.into();
        }
        if let Some((vendor, amount)) =
            self.conf("spark.ROLE.resource.gpu.vendor").zip(self.conf("spark.ROLE.resource.gpu.amount"))
        {
            limits[format!("{vendor}/gpu")] = amount.into();
        }
        if let Some((name, amount)) = own["gpu"]["name"].as_str().zip(text(&own["gpu"]["quantity"])) {
            limits[name] = amount.into();
        }
        Ok(json!({"requests": {"cpu": cores, "memory": memory}, "limits": limits}))
    }

    fn set(&self) -> Result<Set, String> {
        let (own, name) = (&self.spec[self.name], self.name);
        let in_role = |fault| format!("In spec.{name}, {fault}");
        let main = format!("spark-kubernetes-{name}");
        let list = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let stated = &own["template"]["spec"];

        let mut containers = list(&stated["containers"]);
        containers.extend(containers.is_empty().then(|| json!({"name": main})));
        let at = containers.iter().position(|container| container["name"] == main).unwrap_or(0);
        json_patch::merge(&mut containers[at], &json!({"resources": self.resources().map_err(in_role)?}));
        containers.extend(list(&own["sidecars"]));
        let inits = [list(&stated["initContainers"]), list(&own["initContainers"])].concat();
        let mut spec = json!({"containers": containers, "initContainers": inits});
        for field in
            ["affinity", "priorityClassName", "terminationGracePeriodSeconds"].iter().filter(|it| !own[it].is_null())
        {
            spec[field] = own[field].clone();
        }
        let mut whole = laid_over(&own["template"], own);
        json_patch::merge(&mut whole, &json!({"spec": spec}));

        let instances = self.stated("instances", "spark.executor.instances").filter(|_| name == "executor");
        let count = instances.map_or(Some(1), |text| text.parse::<i32>().ok()?.try_into().ok());
        let count = count.ok_or_else(|| in_role("instances must be a count".into()))?;
        let made = own["template"].is_null().then(|| json!({"spec": {"containers": [{"name": main}]}}));
        Ok(Set { late: name == "executor", made, ..Set::worked_out(name, count, whole, format!("/spec/{name}")) })
    }
}

/// The merge patch for the driver or the executors that makes this change to their template. Only a template has gates.
pub fn changing(set: &Set, change: &Value) -> (String, Value) {
    let mut patch = flatten(change);
    if let Some(gates) = patch.as_object_mut().and_then(|patch| patch.remove("schedulingGates")) {
        patch["template"] = set.made.clone().unwrap_or_default();
        patch["template"]["spec"]["schedulingGates"] = gates;
    }
    (set.pointer.clone(), patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(spec: Value) -> Result<Vec<(u32, Value)>, String> {
        let of = |set: Set| (set.count, set.whole.unwrap()["spec"]["containers"][0]["resources"]["requests"].clone());
        Ok(sets(&json!({"spec": spec}))?.into_iter().map(of).collect())
    }

    fn asks(count: u32, cpu: &str, memory: &str) -> (u32, Value) {
        (count, json!({"cpu": cpu, "memory": memory}))
    }

    #[test]
    fn memory_has_the_larger_of_a_tenth_and_384_mebibytes_on_top() {
        let spec = json!({"driver": {"cores": 2, "memory": "512m"}, "executor": {"instances": 3, "cores": 4, "memory": "10G"}});
        assert_eq!(requests(spec), Ok(vec![asks(1, "2", "896Mi"), asks(3, "4", "11264Mi")]));
        assert_eq!(requests(json!({})), Ok(vec![asks(1, "1", "1408Mi"); 2]));
    }

    #[test]
    fn properties_count_where_no_field_says_otherwise() {
        let conf = json!({
            "spark.driver.memory": "8g",
            "spark.executor.memory": "2000",
            "spark.executor.instances": "5",
            "spark.executor.pyspark.memory": "100",
            "spark.memory.offHeap.enabled": "true",
            "spark.memory.offHeap.size": "10485760",
        });
        let driver = json!({"cores": 2, "coreRequest": "500m", "memory": "1g", "memoryOverhead": "100"});
        let spec = json!({"type": "Python", "sparkConf": conf, "driver": driver});
        assert_eq!(requests(spec), Ok(vec![asks(1, "500m", "1124Mi"), asks(5, "1", "2910Mi")]));
    }

    #[test]
    fn a_size_that_spark_would_refuse_is_named() {
        for size in ["1Gi", "1.5g", "", "-1g"] {
            let fault = requests(json!({"executor": {"memory": size}})).unwrap_err();
            assert_eq!(fault, format!("In spec.executor, {size:?} is not a size such as 512m or 2g"));
        }
    }
}
