//! A CEL expression that chooses among devices, evaluated as the scheduler does.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use cel::common::ast::{EntryExpr, Expr, IdedExpr, operators};
use cel::{Context, Value};

use super::functions::{self, DOMAIN, ENVIRONMENT, MOST_ITERATIONS};
use super::size::Sizes;
use super::slice::{Attribute, Device};

/// The evaluator recurses this far.
const DEEPEST: usize = 32;
/// The API server's limit, and a stack that takes the parser through any such text. Only what is used of it costs memory.
const LONGEST: usize = 10 << 10;
const PARSER_STACK: usize = 256 << 20;
/// Tenants write selectors, and they are evaluated in the operator's loop. This many steps take a fraction of a second.
const MOST_STEPS: u64 = 2_000_000;
/// What it takes to show a device to the evaluator, and to compile a regular expression.
const SETUP_STEPS: u64 = 20;
const PATTERN_STEPS: u64 = 500;

#[derive(Debug)]
pub struct Selector {
    text: String,
    tree: IdedExpr,
    /// The most that one evaluation takes.
    steps: u64,
    /// Whether it can read an attribute that its text does not name.
    reads_any: bool,
}

impl Selector {
    /// The parser recurses for each operator of a chain, so it gets a thread of its own.
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || Self::parse(text));
            parser.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("it cannot be parsed".into()))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let parsed = ENVIRONMENT.parser().max_recursion_depth(32).parse(text);
        let mut tree = parsed.map_err(|all| all.errors.first().map(|first| first.msg.clone()).unwrap_or_default())?;
        let mut selector =
            Self { text: text.into(), tree: IdedExpr::default(), steps: SETUP_STEPS, reads_any: text.contains('\\') };
        selector.prepare(&mut tree, 0, 1)?;
        let mut sizes = Sizes::default();
        sizes.of(&tree, 1)?;
        selector.steps += sizes.steps;
        Ok(Self { tree, ..selector })
    }

    /// Takes the measure of an expression that runs so many `times`, and has unknown domains read as empty.
    fn prepare(&mut self, node: &mut IdedExpr, depth: usize, mut times: u64) -> Result<(), String> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} levels deep"));
        }
        self.steps += times;
        let parts: Vec<&mut IdedExpr> = match &mut node.expr {
            Expr::Call(call) => {
                self.steps += if call.func_name == "matches" { times * PATTERN_STEPS } else { 0 };
                if let (operators::INDEX | operators::OPT_INDEX, [map, key]) = (&*call.func_name, &call.args[..]) {
                    self.reads_any |= !matches!(key.expr, Expr::Literal(_));
                    if call.func_name == operators::INDEX && is_domains(&map.expr) {
                        (call.func_name, call.target) = (DOMAIN.into(), Some(call.args.remove(0).into()));
                    }
                }
                call.target.as_deref_mut().into_iter().chain(&mut call.args).collect()
            }
            Expr::Comprehension(it) => {
                // `cel.bind` is a loop over an empty list.
                if !matches!(&it.iter_range.expr, Expr::List(list) if list.elements.is_empty()) {
                    (self.reads_any, times) = (self.reads_any || it.iter_var2.is_some(), MOST_ITERATIONS);
                }
                vec![&mut it.iter_range, &mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result]
            }
            Expr::Select(select) => vec![&mut select.operand],
            Expr::List(list) => list.elements.iter_mut().collect(),
            Expr::Map(map) => Vec::from_iter(map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })),
            _ => Vec::new(),
        };
        parts.into_iter().try_for_each(|part| self.prepare(part, depth + 1, times))
    }

    /// Equal for devices that it cannot tell apart, which are most, although each has a serial number.
    fn digest(&self, hashers: &RandomState, device: &Device) -> u64 {
        let is_read = |name: &str| self.reads_any || self.text.contains(name.rsplit('/').next().unwrap_or(name));
        let mut hasher = hashers.build_hasher();
        (&self.text, &device.driver, device.is_shareable, &device.capacity).hash(&mut hasher);
        device.attributes.iter().for_each(|it| (&it.0, is_read(&it.0).then_some(&it.1)).hash(&mut hasher));
        hasher.finish()
    }
}

fn is_domains(expr: &Expr) -> bool {
    matches!(expr, Expr::Select(select) if matches!(&*select.field, "attributes" | "capacity")
        && matches!(&select.operand.expr, Expr::Ident(name) if name == "device"))
}

/// Tries selectors on devices, within one budget of steps.
#[derive(Default)]
pub struct Judge {
    context: Option<Context<'static, 'static>>,
    hashers: RandomState,
    verdicts: HashMap<u64, bool>,
    steps: u64,
}

impl Judge {
    pub fn selects(&mut self, selector: &Selector, device: &Device) -> Result<bool, String> {
        let digest = selector.digest(&self.hashers, device);
        if let Some(verdict) = self.verdicts.get(&digest) {
            return Ok(*verdict);
        }
        self.steps += selector.steps;
        if self.steps > MOST_STEPS {
            return Err("it takes too many steps to try on all devices".into());
        }
        let mut scope = self.context.get_or_insert_with(functions::context).new_inner_scope();
        scope.add_variable_from_value("device", variable(device));
        match scope.resolve(&selector.tree) {
            Ok(Value::Bool(verdict)) => Ok(*self.verdicts.entry(digest).or_insert(verdict)),
            Ok(_) => Err("its result is neither true nor false".into()),
            Err(error) => Err(format!("on device {} of {}: {error}", device.name, device.driver)),
        }
    }
}

fn variable(device: &Device) -> Value {
    let by_domain = |values: Vec<(&str, Value)>| {
        let mut domains: HashMap<String, HashMap<String, Value>> = HashMap::new();
        for (name, value) in values {
            let (domain, name) = name.split_once('/').unwrap_or((&device.driver, name));
            domains.entry(domain.into()).or_default().insert(name.into(), value);
        }
        Value::from(domains)
    };
    let value = |Attribute { int, bool, string, version }: &Attribute| {
        let plain = int.map(Value::Int).or(bool.map(Value::Bool)).or(string.as_deref().map(Value::from));
        plain.or_else(|| functions::version(version.as_ref()?).ok())
    };
    let attributes = device.attributes.iter().filter_map(|it| Some((&*it.0, value(&it.1)?)));
    let capacity = device.capacity.iter().map(|it| (&*it.0, functions::quantity(it.1)));
    Value::from(HashMap::from([
        ("driver", Value::from(&*device.driver)),
        ("allowMultipleAllocations", device.is_shareable.into()),
        ("attributes", by_domain(attributes.collect())),
        ("capacity", by_domain(capacity.collect())),
    ]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::devices::ResourceSlice;

    fn verdicts(text: &str) -> Result<Vec<bool>, String> {
        let device = |index: i64, model: &str, memory: &str, version: &str| {
            let attributes = json!({"index": {"int": index}, "model": {"string": model}, "api": {"version": version},
                "other.io/fast": {"bool": index == 1}});
            json!({"name": format!("d{index}"), "attributes": attributes, "capacity": {"memory": {"value": memory}}})
        };
        let devices = [device(0, "a100", "40Gi", "1.9.0"), device(1, "h100", "80Gi", "1.10.0")];
        let spec = json!({"driver": "gpu.io", "pool": {"name": "p", "resourceSliceCount": 1}, "devices": devices});
        let slice: ResourceSlice = serde_json::from_value(json!({"spec": spec})).unwrap();
        let (selector, mut judge) = (Selector::compile(text)?, Judge::default());
        slice.devices.iter().map(|device| judge.selects(&selector, device)).collect()
    }

    #[test]
    fn each_of_these_chooses_the_second_device() {
        for text in [
            "device.driver == 'gpu.io' && device.attributes['gpu.io'].model == \"h100\"",
            "device.attributes[device.driver]['index'] > 0",
            "device.attributes['other.io'].fast",
            &format!("device.attributes['gpu.io'].index{} == 29", " + 1".repeat(28)),
            "device.capacity['gpu.io'].memory.compareTo(quantity('41Gi')) >= 0",
            "device.capacity['gpu.io'].memory == quantity('81920Mi')",
            "device.capacity['gpu.io'].memory.sub(quantity('79Gi')).sign() == 1",
            "device.attributes['gpu.io'].api.isGreaterThan(semver('1.9.5'))",
            "device.attributes['gpu.io'].api.minor() == 10",
            "device.attributes['gpu.io'].model.upperAscii().matches('^H[0-9]+$')",
            "device.attributes['gpu.io'].model in ['h100', 'h200']",
            "cel.bind(gpu, device.attributes['gpu.io'], gpu.index == 1 && gpu.model.startsWith('h'))",
            "has(device.attributes['unknown.io'].x) || device.attributes['gpu.io'].?index.orValue(0) == 1",
            "!('unknown.io' in device.attributes) && device.attributes['gpu.io']['mo' + 'del'] == 'h100'",
            "['h', 'b'].exists(first, device.attributes['gpu.io'].model.startsWith(first))",
        ] {
            assert_eq!(verdicts(text), Ok(vec![false, true]), "{text}");
        }
    }

    #[test]
    fn one_that_cannot_be_judged_says_why() {
        let (brackets, sum) = ("(".repeat(5000), "1+".repeat(5000));
        let list = format!("{:?}", [0; 20]);
        let doubling = |step: &str| {
            let bind = |inner: String, _| format!("cel.bind(a, {step}, {inner})");
            format!("cel.bind(a, 'xx', {})", (0..9).fold("a.size() > 0".to_owned(), bind))
        };
        for (text, why) in [
            (&*doubling("[a, a, a, a, a, a, a, a, a, a]"), "too large a value"),
            (&doubling("a + a + a + a + a + a"), "too large a value"),
            (&doubling("a.replace('x', a)"), "too large a value"),
            (&doubling("[1, 2, 3, 4, 5, 6, 7, 8].map(n, a)"), "too large a value"),
            ("'%.999999999f'.format([1.0]) == ''", "lacks the function format"),
            ("device.attributes['gpu.io'].colour == 'red'", "on device d0 of gpu.io: No such key: colour"),
            ("device.driver", "neither true nor false"),
            ("url('https://a').getHost() == 'a'", "Undeclared reference"),
            ("device.driver ==", "Syntax error"),
            (&format!("{brackets}true"), "ecursion"),
            (&format!("{sum}1 > 0"), "Recursion limit"),
            (&format!("{list}.all(a, {list}.all(b, a == b))"), "iteration budget"),
        ] {
            let fault = verdicts(text).unwrap_err();
            assert!(fault.contains(why), "{fault}");
        }
    }
}
