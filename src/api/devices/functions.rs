//! What Kubernetes adds to CEL for device selectors: quantities and semantic versions.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::objects::{Key, Opaque};
use cel::{Context, DeclarationError, Env, ExecutionError, ResolveResult, RuntimeOptions, Value, extensions};

use crate::engine::units::Amount;

/// In one evaluation. A device has at most 32 attributes to go through.
pub const MOST_ITERATIONS: u64 = 256;
/// Stands in for an index into `device.attributes` or `device.capacity`, where an unknown domain is an empty map.
pub const DOMAIN: &str = "@domain";

pub static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    environment.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    for extension in [extensions::bindings, extensions::sets, extensions::strings, extensions::two_var_comprehensions] {
        extension(&mut environment).expect("the extensions do not overlap");
    }
    Arc::new(environment)
});

#[derive(Debug, PartialEq, Eq)]
enum Ordered {
    Quantity(Amount),
    Version(semver::Version),
}

impl Opaque for Ordered {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Version(_) => "kubernetes.Semver",
        }
    }
}

pub fn quantity(amount: Amount) -> Value {
    Value::Opaque(Arc::new(Ordered::Quantity(amount)))
}

pub fn version(text: &str) -> ResolveResult {
    let version = semver::Version::parse(text).map_err(|error| ExecutionError::function_error("semver", error))?;
    Ok(Value::Opaque(Arc::new(Ordered::Version(semver::Version { build: Default::default(), ..version }))))
}

fn ordered(value: &Value) -> Option<&Ordered> {
    if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None }
}

fn misapplied(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "it does not take values of these types")
}

fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    match (ordered(one)?, ordered(other)?) {
        (Ordered::Quantity(one), Ordered::Quantity(other)) => Some(one.cmp(other)),
        (Ordered::Version(one), Ordered::Version(other)) => Some(one.cmp(other)),
        _ => None,
    }
}

fn amount(value: &Value) -> Option<Amount> {
    match (value, ordered(value)) {
        (Value::Int(units), _) => Some(Amount::units(*units)),
        (_, Some(Ordered::Quantity(amount))) => Some(*amount),
        _ => None,
    }
}

fn whole(value: &Value) -> Option<i64> {
    amount(value).filter(|amount| amount.millis() % 1000 == 0).and_then(|it| (it.millis() / 1000).try_into().ok())
}

fn part(value: &Value, pick: fn(&semver::Version) -> u64) -> Option<Value> {
    let Ordered::Version(version) = ordered(value)? else { return None };
    pick(version).try_into().ok().map(Value::Int)
}

type Unary = fn(&Value) -> Option<Value>;
type Binary = fn(&Value, &Value) -> Option<Value>;

const UNARY: [(&str, Unary); 11] = [
    ("quantity", |it| text(it)?.parse().ok().map(quantity)),
    ("isQuantity", |it| Some(text(it)?.parse::<Amount>().is_ok().into())),
    ("isInteger", |it| Some(whole(it).is_some().into())),
    ("asInteger", |it| whole(it).map(Value::Int)),
    ("asApproximateFloat", |it| Some(amount(it)?.as_units().into())),
    ("sign", |it| Some(Value::Int(amount(it)?.millis().signum() as i64))),
    ("semver", |it| version(text(it)?).ok()),
    ("isSemver", |it| Some(version(text(it)?).is_ok().into())),
    ("major", |it| part(it, |version| version.major)),
    ("minor", |it| part(it, |version| version.minor)),
    ("patch", |it| part(it, |version| version.patch)),
];

const BINARY: [(&str, Binary); 6] = [
    ("compareTo", |one, other| Some(Value::Int(compare(one, other)? as i64))),
    ("isGreaterThan", |one, other| Some(compare(one, other)?.is_gt().into())),
    ("isLessThan", |one, other| Some(compare(one, other)?.is_lt().into())),
    ("add", |one, other| Some(quantity(amount(one)? + amount(other)?))),
    ("sub", |one, other| Some(quantity(amount(one)? + -amount(other)?))),
    (DOMAIN, |domains, name| {
        let Value::Map(domains) = domains else { return None };
        let found = domains.map.get(&Key::from(text(name)?)).cloned();
        found.or_else(|| Some(std::collections::HashMap::<String, Value>::new().into()))
    }),
];

fn text(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

pub fn context() -> Context<'static, 'static> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let mut declare = || -> Result<(), DeclarationError> {
        for (name, function) in UNARY {
            context.add_function(name, move |This(it): This<Value>| function(&it).ok_or_else(|| misapplied(name)))?;
        }
        for (name, function) in BINARY {
            let call = move |This(it): This<Value>, other: Value| function(&it, &other).ok_or_else(|| misapplied(name));
            context.add_function(name, call)?;
        }
        Ok(())
    };
    declare().expect("CEL has none of these names");
    context
}
