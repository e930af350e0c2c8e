//! Imports point one way: between the folders of `src/`, and between the parts of each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// Each may use those after it.
const LAYERS: [&str; 13] = [
    "cli",
    "inspect",
    "simulate",
    "operator",
    "reconcile",
    "state",
    "webhook",
    "visibility",
    "cluster",
    "metrics",
    "settings",
    "api",
    "engine",
];

/// A path from the root of the crate.
type Route = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` brings in, by its name here.
    imports: BTreeMap<String, Route>,
    /// The paths that it uses, as they are written. Passing an item on with `pub use` is no use of it.
    used: Vec<Route>,
    implemented: BTreeSet<String>,
}

fn is_test(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|it| it.path().is_ident("cfg") && it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
}

impl Module {
    fn import(&mut self, mut path: Route, tree: &UseTree, is_used: bool) {
        let name = match tree {
            UseTree::Path(next) => {
                return self.import([path, vec![next.ident.to_string()]].concat(), &next.tree, is_used);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|it| self.import(path.clone(), it, is_used)),
            UseTree::Glob(_) => return self.used.push([path, vec!["*".into()]].concat()),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        path.extend((name.0 != "self").then(|| name.0.to_string()));
        self.used.extend(is_used.then(|| path.clone()));
        self.imports.insert(name.1.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(it) if is_test(&it.attrs) => return,
            Item::Use(it) => return self.import(Vec::new(), &it.tree, matches!(it.vis, Visibility::Inherited)),
            Item::Impl(it) if it.trait_.is_none() => {
                let syn::Type::Path(own) = &*it.self_ty else { return };
                self.implemented.extend(own.path.segments.last().map(|last| last.ident.to_string()));
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Route, Module>);

static SOURCE: LazyLock<Crate> = LazyLock::new(|| {
    let mut all = Crate::default();
    all.add_folder(Path::new("src"), &[]);
    all
});

impl Crate {
    fn add_folder(&mut self, folder: &Path, route: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            let below = [route, std::slice::from_ref(&name)].concat();
            match name.as_str() {
                "tests" | "main" => {}
                _ if path.is_dir() => self.add_folder(&path, &below),
                _ if path.extension().is_none_or(|extension| extension != "rs") => {}
                "mod" | "lib" => self.add(route.to_vec(), &fs::read_to_string(path).unwrap()),
                _ => self.add(below, &fs::read_to_string(path).unwrap()),
            }
        }
    }

    fn add(&mut self, route: Route, source: &str) {
        self.0.entry(route).or_default().visit_file(&syn::parse_file(source).unwrap());
    }

    /// The module that defines the item at a path. `None` for a module itself, and for what is of another crate.
    fn home(&self, from: &[String], path: &[String], is_first: bool) -> Option<Route> {
        let (name, rest) = path.split_first()?;
        let child = [from, std::slice::from_ref(name)].concat();
        match (name.as_str(), self.0[from].imports.get(name)) {
            ("crate", _) => self.home(&[], rest, false),
            ("self", _) => self.home(from, rest, false),
            ("super", _) => self.home(&from[..from.len() - 1], rest, false),
            _ if !rest.is_empty() && self.0.contains_key(&child) => self.home(&child, rest, false),
            (_, Some(import)) if import[0] != *name || rest.is_empty() && import.len() > 1 => {
                self.home(from, &[import, rest].concat(), true)
            }
            _ => (!is_first && !self.0.contains_key(&child)).then(|| from.to_vec()),
        }
    }

    /// Each folder with a part of it and another that this uses. The folder's own file is the part `mod`.
    fn uses(&self) -> BTreeSet<(Route, String, String)> {
        let mut uses = BTreeSet::new();
        for (route, module) in &self.0 {
            for home in module.used.iter().filter_map(|path| self.home(route, path, true)).filter(|home| home != route)
            {
                let depth = route.iter().zip(&home).take_while(|(a, b)| a == b).count();
                let part = |route: &Route| route.get(depth).cloned().unwrap_or("mod".into());
                uses.insert((route[..depth].to_vec(), part(route), part(&home)));
            }
        }
        uses
    }

    /// The uses that are left once no part is only used, or only uses.
    fn circles(&self) -> Vec<String> {
        let mut left = self.uses();
        loop {
            let before = left.clone();
            left.retain(|(folder, user, used)| {
                let inside = || before.iter().filter(|(other, ..)| other == folder);
                inside().any(|(_, next, _)| next == used) && inside().any(|(.., last)| last == user)
            });
            if left == before {
                return left
                    .iter()
                    .map(|(folder, user, used)| format!("{}: {user} uses {used}", folder.join("/")))
                    .collect();
            }
        }
    }
}

#[test]
fn folders_use_only_those_below_them() {
    let depth =
        |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("{name} is no layer"));
    let top = Vec::from_iter(SOURCE.uses().into_iter().filter(|(folder, user, _)| folder.is_empty() && user != "mod"));
    assert!(top.iter().any(|(_, user, used)| user == "reconcile" && used == "state"));
    assert_eq!(Vec::from_iter(top.into_iter().filter(|(_, user, used)| depth(user) > depth(used))), []);
}

#[test]
fn the_parts_of_a_folder_form_no_circle() {
    let circles = SOURCE.circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

/// A method is called without an import, and so could hide a circle.
#[test]
fn a_type_has_its_methods_where_it_is_defined() {
    let astray = SOURCE.0.iter().flat_map(|(route, it)| {
        it.implemented.iter().filter(|name| it.imports.contains_key(*name)).map(|name| (route.join("/"), name))
    });
    assert_eq!(Vec::from_iter(astray), []);
}

#[test]
fn a_circle_is_found_through_aliases_and_exports() {
    let mut all = Crate::default();
    for (route, source) in [
        (vec![], ""),
        (vec!["a"], "pub use one::One;"),
        (vec!["a", "one"], "use super::two as other; pub struct One(other::Two);"),
        (vec!["a", "two"], "pub struct Two(Box<crate::a::One>, std::fs::File);"),
        (vec!["a", "three"], "use super::{One, two::Two};"),
    ] {
        all.add(route.into_iter().map(String::from).collect(), source);
    }
    assert_eq!(all.circles(), ["a: one uses two", "a: two uses one"]);
}
