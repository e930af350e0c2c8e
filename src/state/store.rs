//! The objects of one kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::{Key, Object};

#[derive(Clone)]
pub struct Store<T>(BTreeMap<Key, Arc<Object<T>>>);

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Store<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object<T>>> {
        self.0.get(key)
    }

    /// An object that has no namespace.
    pub fn named(&self, name: &str) -> Option<&Arc<Object<T>>> {
        self.0.get(&Key::cluster(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object<T>>> {
        self.0.values()
    }

    /// In the order of their names. The empty namespace stands for all.
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object<T>>> {
        let from = self.0.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| namespace.is_empty() || *key.namespace == *namespace).map(|(_, object)| object)
    }

    /// Those in a namespace whose names begin with the name of this key.
    pub fn beginning_with(&self, stem: Key) -> impl Iterator<Item = &Arc<Object<T>>> {
        let from = self.0.range(stem.clone()..);
        from.take_while(move |(key, _)| key.namespace == stem.namespace && key.name.starts_with(&*stem.name))
            .map(|(_, object)| object)
    }

    pub fn insert(&mut self, object: Arc<Object<T>>) -> Option<Arc<Object<T>>> {
        self.0.insert(object.meta.key(), object)
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object<T>>> {
        self.0.remove(key)
    }
}

/// An object before and after an event. At least one is there, and both have the same UID.
pub struct Edit<T> {
    pub key: Key,
    pub old: Option<Arc<Object<T>>>,
    pub new: Option<Arc<Object<T>>>,
}

impl<T> Edit<T> {
    pub fn both(&self) -> impl Iterator<Item = &Arc<Object<T>>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether more than its status changed.
    pub fn is_substantial(&self) -> bool {
        let generation = |object: &Option<Arc<Object<T>>>| object.as_ref().map(|object| object.meta.generation);
        generation(&self.old) != generation(&self.new)
    }
}
