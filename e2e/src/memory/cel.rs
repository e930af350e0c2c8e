//! As much of CEL as the match conditions of webhooks use. Anything else panics.

use std::{
    collections::BTreeMap,
    iter::Peekable,
    sync::{Arc, Mutex},
    vec,
};

use serde_json::Value;

use crate::View;

enum Expr {
    Literal(Value),
    Variable(String),
    List(Vec<Expr>),
    /// `of.name`, `of.?name` or `of[?'name']`.
    Field {
        of: Box<Expr>,
        name: String,
        is_optional: bool,
    },
    /// A function, a method with its receiver first, or an operator.
    Call(String, Vec<Expr>),
}

#[derive(Clone, PartialEq)]
enum Val<'a> {
    Plain(&'a Value),
    Optional(Option<&'a Value>),
    List(Vec<Val<'a>>),
    /// Every user of the cluster may do everything.
    Authorizer,
}

/// Nothing if the expression fails, as when it reads a field that is absent.
pub fn holds(expression: &str, variables: &[(&str, &Value)]) -> Option<bool> {
    static PARSED: Mutex<BTreeMap<String, Arc<Expr>>> = Mutex::new(BTreeMap::new());
    let parsed = PARSED.lock().unwrap().get(expression).cloned();
    let parsed = parsed.unwrap_or_else(|| {
        let mut parser = Parser(tokens(expression).into_iter().peekable());
        let parsed = Arc::new(parser.expression());
        assert_eq!(parser.0.next(), None, "in {expression}");
        PARSED.lock().unwrap().insert(expression.into(), parsed.clone());
        parsed
    });
    test(&parsed, variables)
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let is_pair = ["||", "&&", "==", "!=", ">=", "<=", ".?", "[?"].iter().any(|pair| text.starts_with(pair));
        let length = match first {
            '\'' => 2 + text[1..].find('\'').expect("a string ends"),
            _ if first.is_alphanumeric() => text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()),
            _ => 1 + usize::from(is_pair),
        };
        tokens.push(&text[..length]);
        text = text[length..].trim_start();
    }
    tokens
}

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!=", ">", ">=", "<", "<=", "in"]];

struct Parser<'t>(Peekable<vec::IntoIter<&'t str>>);

impl<'t> Parser<'t> {
    fn take(&mut self, any: &[&str]) -> Option<&'t str> {
        self.0.next_if(|token| any.contains(token))
    }

    fn token(&mut self) -> &'t str {
        self.0.next().expect("an expression goes on")
    }

    fn expression(&mut self) -> Expr {
        let first = self.operation(0);
        if self.take(&["?"]).is_none() {
            return first;
        }
        let then = self.expression();
        assert_eq!(self.token(), ":");
        Expr::Call("?".into(), vec![first, then, self.expression()])
    }

    fn operation(&mut self, level: usize) -> Expr {
        let Some(operators) = OPERATORS.get(level) else { return self.member() };
        let mut left = self.operation(level + 1);
        while let Some(operator) = self.take(operators) {
            left = Expr::Call(operator.into(), vec![left, self.operation(level + 1)]);
        }
        left
    }

    fn list(&mut self, end: &str) -> Vec<Expr> {
        let mut items = Vec::new();
        while self.take(&[end]).is_none() {
            items.push(self.expression());
            self.take(&[","]);
        }
        items
    }

    fn member(&mut self) -> Expr {
        let mut of = match self.token() {
            "!" => return Expr::Call("!".into(), vec![self.member()]),
            "(" => self.list(")").remove(0),
            "[" => Expr::List(self.list("]")),
            text if text.starts_with('\'') => Expr::Literal(text.trim_matches('\'').into()),
            name if self.take(&["("]).is_some() => Expr::Call(name.into(), self.list(")")),
            word => word.parse().map_or_else(|_| Expr::Variable(word.into()), Expr::Literal),
        };
        while let Some(joint) = self.take(&[".", ".?", "[?"]) {
            let name = self.token().trim_matches('\'').into();
            of = match self.take(if joint == "[?" { &["]"] } else { &["("] }) {
                Some("(") => Expr::Call(name, [of].into_iter().chain(self.list(")")).collect()),
                _ => Expr::Field { of: of.into(), name, is_optional: joint != "." },
            };
        }
        of
    }
}

type Variables<'a> = [(&'a str, &'a Value)];

fn test<'a>(expr: &'a Expr, variables: &Variables<'a>) -> Option<bool> {
    plain(expr, variables)?.as_bool()
}

fn plain<'a>(expr: &'a Expr, variables: &Variables<'a>) -> Option<&'a Value> {
    if let Val::Plain(value) = eval(expr, variables)? { Some(value) } else { None }
}

fn items<'a>(expr: &'a Expr, variables: &Variables<'a>) -> Option<Vec<Val<'a>>> {
    match eval(expr, variables)? {
        Val::List(items) => Some(items),
        Val::Plain(list) if list.is_array() => Some(list.items("").iter().map(Val::Plain).collect()),
        _ => None,
    }
}

/// Whether any is `decisive`. One that is outweighs another that fails, in whichever order they come.
fn any(decisive: bool, results: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(false);
    for result in results {
        if result == Some(decisive) {
            return Some(true);
        }
        outcome = result.and(outcome);
    }
    outcome
}

fn eval<'a>(expr: &'a Expr, variables: &Variables<'a>) -> Option<Val<'a>> {
    Some(match expr {
        Expr::Literal(value) => Val::Plain(value),
        Expr::Variable(name) if name == "authorizer" => Val::Authorizer,
        Expr::Variable(name) => Val::Plain(variables.iter().rfind(|(known, _)| known == name).expect(name).1),
        Expr::List(items) => Val::List(items.iter().map(|item| eval(item, variables)).collect::<Option<_>>()?),
        Expr::Field { of, name, is_optional } => match eval(of, variables)? {
            Val::Plain(of) if *is_optional => Val::Optional(of.as_object()?.get(name)),
            Val::Plain(of) => Val::Plain(of.get(name)?),
            Val::Optional(of) => Val::Optional(of.and_then(|of| of.get(name))),
            _ => return None,
        },
        Expr::Call(name, arguments) => call(name, arguments, variables)?,
    })
}

fn call<'a>(name: &str, arguments: &'a [Expr], variables: &Variables<'a>) -> Option<Val<'a>> {
    let eval = |expr| eval(expr, variables);
    let optional = |expr| if let Val::Optional(value) = eval(expr)? { Some(value) } else { None };
    let order = |a, b| Some(plain(a, variables)?.as_i64()?.cmp(&plain(b, variables)?.as_i64()?));
    let tests = arguments.iter().map(|argument| test(argument, variables));
    let holds = match (name, arguments) {
        ("?", [condition, then, otherwise]) => return eval(if test(condition, variables)? { then } else { otherwise }),
        ("orValue", [of, default]) => return optional(of)?.map(Val::Plain).or_else(|| eval(default)),
        ("group" | "resource" | "subresource" | "namespace" | "check", [of, _]) => return eval(of),
        ("allowed", [of]) => eval(of)? == Val::Authorizer,
        ("||", _) => any(true, tests)?,
        ("&&", _) => !any(false, tests)?,
        ("!", [of]) => !test(of, variables)?,
        ("==", [a, b]) => eval(a)? == eval(b)?,
        ("!=", [a, b]) => eval(a)? != eval(b)?,
        (">", [a, b]) => order(a, b)?.is_gt(),
        (">=", [a, b]) => order(a, b)?.is_ge(),
        ("<", [a, b]) => order(a, b)?.is_lt(),
        ("<=", [a, b]) => order(a, b)?.is_le(),
        ("in", [item, list]) => items(list, variables)?.contains(&eval(item)?),
        ("hasValue", [of]) => optional(of)?.is_some(),
        ("has", [Expr::Field { of, name, .. }]) => plain(of, variables)?.get(name).is_some(),
        ("exists", [list, Expr::Variable(each), condition]) => {
            let holds = |item| match item {
                Val::Plain(item) => test(condition, &[variables, &[(each.as_str(), item)]].concat()),
                _ => None,
            };
            any(true, items(list, variables)?.into_iter().map(holds))?
        }
        _ => panic!("the function {name} of CEL needs the real control plane"),
    };
    static TRUTHS: [Value; 2] = [Value::Bool(false), Value::Bool(true)];
    Some(Val::Plain(&TRUTHS[usize::from(holds)]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn absent_fields_fail_unless_they_are_optional_or_outweighed() {
        let object = json!({"labels": {"a/b": "c"}, "gates": [{"name": "x"}, {"name": "y"}], "size": 2});
        for (expression, expected) in [
            ("object.absent == 1", None),
            ("object.absent == 1 || object.size > 1", Some(true)),
            ("object.absent == 1 && object.size > 1", None),
            ("object.absent == 1 && !(object.size >= 2)", Some(false)),
            ("object.?absent.deeper.hasValue() || has(object.absent)", Some(false)),
            ("object.?labels[?'a/b'].orValue('') in ['', 'c']", Some(true)),
            ("object.?size != object.?absent", Some(true)),
            ("object.size == 2 ? object.gates.exists(gate, gate.name == 'y') : false", Some(true)),
            ("object.?absent.orValue([]).exists(gate, true)", Some(false)),
        ] {
            assert_eq!(super::holds(expression, &[("object", &object)]), expected, "{expression}");
        }
    }
}
