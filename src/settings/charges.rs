//! How what a pod requests becomes what its queue is charged.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::devices::Mappings;
use crate::engine::units::{Amount, QuantityError, ResourceName, Resources};

#[derive(Debug)]
pub struct Charges {
    pub excluded_prefixes: Vec<String>,
    /// By input.
    pub transformations: BTreeMap<ResourceName, Transformation>,
    /// Whether a resource that a queue does not cover is free there. Otherwise it keeps work waiting.
    pub ignores_undeclared: bool,
    pub devices: Mappings,
}

#[derive(Debug)]
pub struct Transformation {
    pub keeps_input: bool,
    pub multiplier: Option<ResourceName>,
    pub outputs: Vec<(ResourceName, Factor)>,
}

/// Billionths, the finest that a quantity can state. A price for each byte needs them, and an allowance is negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor(i128);

impl FromStr for Factor {
    type Err = QuantityError;

    /// An `Amount` keeps thousandths, so the point is moved by six places first.
    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
        size.parse::<Amount>()?;
        let (number, suffix) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = format!("{:0<6}", fraction.trim());
        let moved: Amount = format!("{}{}.{}{suffix}", whole.trim(), &fraction[..6], &fraction[6..]).parse()?;
        Ok(Self(sign * moved.millis()))
    }
}

impl Charges {
    /// Every request is charged as it is.
    pub const PLAIN: Self = Self {
        excluded_prefixes: Vec::new(),
        transformations: BTreeMap::new(),
        ignores_undeclared: false,
        devices: Mappings::NONE,
    };

    pub fn changes_requests(&self) -> bool {
        !self.excluded_prefixes.is_empty() || !self.transformations.is_empty()
    }

    fn excludes(&self, name: &ResourceName) -> bool {
        self.excluded_prefixes.iter().any(|prefix| name.as_str().starts_with(prefix))
    }

    /// Whether the charge for a resource can differ from its request.
    pub fn alters(&self, name: &ResourceName) -> bool {
        let mut outputs = self.transformations.values().flat_map(|rule| &rule.outputs);
        self.excludes(name)
            || self.transformations.get(name).is_some_and(|rule| !rule.keeps_input)
            || outputs.any(|(output, _)| output == name)
    }

    /// The charge for one pod: exclusions first, then transformations, whose outputs are not transformed again.
    pub fn of(&self, requests: &Resources) -> Resources {
        let counted = requests.filter(|name| !self.excludes(name));
        if self.transformations.is_empty() {
            return counted;
        }
        // Thousandths times thousandths times billionths.
        let mut made: BTreeMap<&ResourceName, i128> = BTreeMap::new();
        for (amount, rule) in counted.iter().filter_map(|(name, it)| Some((it, self.transformations.get(name)?))) {
            let times = rule.multiplier.as_ref().and_then(|name| counted.stated(name)).unwrap_or(Amount::units(1));
            for (output, Factor(factor)) in &rule.outputs {
                let sum = made.entry(output).or_default();
                *sum = sum.saturating_add(amount.millis().saturating_mul(times.millis()).saturating_mul(*factor));
            }
        }
        let mut charge = counted.filter(|name| self.transformations.get(name).is_none_or(|rule| rule.keeps_input));
        for (name, sum) in made {
            let millis = sum.max(0).unsigned_abs().div_ceil(1_000_000_000_000);
            let units = i64::try_from(millis / 1000).map_or(Amount::MAX, Amount::units);
            let amount = (units + Amount::units((millis % 1000) as i64).split(1000)).min(Amount::MAX);
            charge.add_to(name, if name.as_str() == "cpu" { amount } else { amount.ceil_to_unit() });
        }
        charge
    }
}

impl Default for &'static Charges {
    fn default() -> Self {
        static PLAIN: Charges = Charges::PLAIN;
        &PLAIN
    }
}
