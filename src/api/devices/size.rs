//! Bounds the values that a selector makes. A few bound names that each repeat the one before could fill all memory.

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::functions::MOST_ITERATIONS;

/// In bytes of text and items of lists.
const LARGEST: u64 = 1 << 17;
/// What any part of a device counts for. A value of twice this size costs no more than its step.
const DEVICE: u64 = 256;
const SIZE_FOR_A_STEP: u64 = 8;

#[derive(Default)]
pub struct Sizes<'a> {
    /// The innermost last.
    names: Vec<(&'a str, u64)>,
    /// What it takes to go over the large ones.
    pub steps: u64,
}

impl<'a> Sizes<'a> {
    /// The most that an expression comes to, which runs so many `times`.
    pub fn of(&mut self, node: &'a IdedExpr, times: u64) -> Result<u64, String> {
        let size = match &node.expr {
            Expr::Literal(LiteralValue::String(text)) => 1 + text.len() as u64,
            Expr::Literal(LiteralValue::Bytes(bytes)) => 1 + bytes.len() as u64,
            Expr::Ident(name) => self.names.iter().rfind(|(known, _)| known == name).map_or(DEVICE, |(_, size)| *size),
            Expr::Select(select) => self.of(&select.operand, times)?,
            Expr::List(list) => 1 + self.each(&list.elements, times)?.iter().sum::<u64>(),
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                1 + self.each(parts, times)?.iter().sum::<u64>()
            }
            Expr::Call(call) => {
                let parts = self.each(call.target.as_deref().into_iter().chain(&call.args), times)?;
                let (sum, product) = (parts.iter().sum(), parts.iter().copied().fold(1, u64::saturating_mul));
                match call.func_name.rsplit('.').next().unwrap_or_default() {
                    "format" => return Err("Muster lacks the function format".into()),
                    "replace" | "join" => product.max(sum),
                    "quote" => 2 * sum,
                    "contains" | "equivalent" | "intersects" => self.count(product / DEVICE, times).map(|_| 1)?,
                    name if TESTS.contains(&name) => 1,
                    _ => sum,
                }
            }
            Expr::Comprehension(it) => {
                let (range, start) = (self.of(&it.iter_range, times)?, self.of(&it.accu_init, times)?);
                let is_binding = matches!(&it.iter_range.expr, Expr::List(list) if list.elements.is_empty());
                let outer = self.names.len();
                // A loop adds to its result, and its own text cannot name that.
                self.names.push((&it.accu_var, 0));
                self.names.extend([&it.iter_var].into_iter().chain(&it.iter_var2).map(|name| (name.as_str(), range)));
                let step: u64 = self.each([&it.loop_cond, &it.loop_step], MOST_ITERATIONS)?.iter().sum();
                self.names.truncate(outer);
                self.names.push((&it.accu_var, start + if is_binding { 0 } else { step * range.min(MOST_ITERATIONS) }));
                let result = self.of(&it.result, times);
                self.names.truncate(outer);
                result?
            }
            _ => 1,
        };
        self.count(size, times)
    }

    fn each(&mut self, nodes: impl IntoIterator<Item = &'a IdedExpr>, times: u64) -> Result<Vec<u64>, String> {
        nodes.into_iter().map(|node| self.of(node, times)).collect()
    }

    fn count(&mut self, size: u64, times: u64) -> Result<u64, String> {
        let size = Some(size).filter(|size| *size <= LARGEST).ok_or("it could make too large a value")?;
        self.steps += times * (size.saturating_sub(2 * DEVICE) / SIZE_FOR_A_STEP);
        Ok(size)
    }
}

/// The operators whose result is true or false.
const TESTS: [&str; 11] = [
    operators::LOGICAL_AND,
    operators::LOGICAL_OR,
    operators::LOGICAL_NOT,
    operators::EQUALS,
    operators::NOT_EQUALS,
    operators::GREATER_EQUALS,
    operators::LESS_EQUALS,
    operators::GREATER,
    operators::LESS,
    operators::IN,
    operators::NOT_STRICTLY_FALSE,
];
