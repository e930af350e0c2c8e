//! Cuts a map into tiles of bounded size, one for each rack or part of one, and serves a page of them.

use serde_json::{Value, json};

use crate::inspect::map::{Map, Node};

const MOST_NODES: usize = 64;
const PAGE: usize = 320;
const MOST_HOLDERS: usize = 8;

pub struct Choice {
    pub flavor: String,
    /// In lower case. A node is found if its name, its domain and one holder have all of them between them.
    pub words: Vec<String>,
    pub page: usize,
    /// The first node of the tile that is open.
    pub tile: String,
}

fn is_found(node: &Node, words: &[String]) -> bool {
    let has = |field: &str, word: &str| field.to_lowercase().contains(word);
    let left = Vec::from_iter(words.iter().filter(|word| !has(&node.name, word) && !has(&node.domain, word)));
    left.is_empty()
        || node.holders.iter().any(|it| left.iter().all(|word| has(&it.name, word) || has(&it.namespace, word)))
}

fn name(nodes: &[Node], is_whole: bool) -> String {
    let (first, last) = (&nodes[0], &nodes[nodes.len() - 1]);
    match is_whole && !first.domain.is_empty() {
        true => first.domain.clone(),
        false if nodes.len() == 1 => format!("{} {}", first.domain, first.name).trim().into(),
        false => format!("{} {} to {}", first.domain, first.name, last.name).trim().into(),
    }
}

/// Null if there is no map.
pub fn draw(maps: &[Map], choice: &Choice) -> Value {
    let Some(map) = maps.iter().find(|map| map.flavor == choice.flavor).or(maps.first()) else { return Value::Null };
    let domains = || map.nodes.chunk_by(|a, b| a.domain == b.domain);
    let all = domains().flat_map(|all| all.chunks(MOST_NODES).map(|nodes| (nodes, nodes.len() == all.len())));
    let found = Vec::from_iter(all.filter(|(nodes, _)| nodes.iter().any(|node| is_found(node, &choice.words))));
    let page = choice.page.min(found.len().saturating_sub(1) / PAGE);
    let tiles = found.iter().skip(page * PAGE).take(PAGE).map(|(nodes, is_whole)| {
        let cell = |it: &Node| json!([it.is_usable, it.is_free, is_found(it, &choice.words), it.shares]);
        json!({"id": nodes[0].name, "name": name(nodes, *is_whole), "cells": Value::from_iter(nodes.iter().map(cell))})
    });
    let open = found.iter().find(|(nodes, _)| nodes[0].name == choice.tile).map(|(nodes, is_whole)| {
        let row = |node: &Node| {
            let shown = &node.holders[..node.holders.len().min(MOST_HOLDERS)];
            json!({"node": node, "holders": shown, "total": node.holders.len(), "hasOthers": node.shares[4] > 0})
        };
        json!({"name": name(nodes, *is_whole), "rows": Value::from_iter(nodes.iter().map(row))})
    });
    let nodes = |counts: fn(&Node) -> bool| map.nodes.iter().filter(|node| counts(node)).count();
    json!({
        "flavors": Value::from_iter(maps.iter().map(|map| &*map.flavor)),
        "flavor": map.flavor,
        "level": map.level,
        "resource": map.resource,
        "nodes": {"all": map.nodes.len(), "free": nodes(|it| it.is_free), "failed": nodes(|it| !it.is_usable)},
        "domains": {"all": domains().count(), "free": domains().filter(|all| all.iter().all(|it| it.is_free)).count()},
        "tiles": {"total": found.len(), "page": page, "size": PAGE, "rows": Value::from_iter(tiles)},
        "open": open,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 5,000 nodes, in domains of this size.
    fn drawn(size: usize, find: &str, page: usize) -> Value {
        let node = |at: usize| Node {
            name: format!("n{at:04}"),
            domain: at.checked_div(size).map(|rack| format!("r{rack:04}")).unwrap_or_default(),
            is_usable: true,
            is_free: true,
            shares: [0; 5],
            allocatable: Default::default(),
            free: Default::default(),
            holders: Vec::new(),
        };
        let map =
            Map { flavor: "gpu".into(), level: None, resource: "cpu".into(), nodes: (0..5000).map(node).collect() };
        let words = find.split_whitespace().map(Into::into).collect();
        let tiles = draw(&[map], &Choice { flavor: String::new(), words, page, tile: String::new() })["tiles"].take();
        json!([tiles["total"], tiles["rows"].as_array().map(Vec::len), tiles["rows"][0]["name"]])
    }

    #[test]
    fn tiles_and_pages_are_bounded_whatever_the_size_of_a_domain() {
        assert_eq!(drawn(20, "", 0), json!([250, 250, "r0000"]));
        assert_eq!(drawn(20, "n4999", 7), json!([1, 1, "r0249"]));
        assert_eq!(drawn(0, "", 0), json!([79, 79, "n0000 to n0063"]));
        assert_eq!(drawn(1, "", 99), json!([5000, 200, "r4800"]));
    }
}
