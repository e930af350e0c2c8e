//! Applies what a watch shows to the cache, and hands each edit to the function that knows what follows from it.

use std::collections::HashSet;
use std::sync::Arc;

use super::changes::checks::reconsider_provisioning;
use super::changes::described::permission_changed;
use super::changes::devices::reconsider_claimants;
use super::model::Model;
use crate::api::{Key, Kind, Object, devices};
use crate::cluster::decoded::Decoded;
use crate::cluster::watch::{Absence, Change};
use crate::state::{Cache, Edit, Store, unmanaged};

/// How the objects of one kind are kept.
pub struct Handler<T> {
    pub kind: &'static Kind,
    pub store: for<'a> fn(&'a mut Cache, &'static Kind) -> &'a mut Store<T>,
    pub changed: fn(&mut Model, Edit<T>),
}

impl<T> Handler<T> {
    pub fn observe(&self, model: &mut Model, seen: Result<Change<T>, Absence>) {
        let served = seen.as_ref().map(drop).map_err(|absence| *absence);
        let before = model.state.cache.served.insert(self.kind, served);
        match seen {
            Ok(change) => self.take_in(model, change),
            Err(Absence::NotInstalled) => self.take_in(model, Change::List(Vec::new())),
            // The objects are still there, so what was last seen of them holds.
            Err(Absence::Forbidden) => {}
        }
        if before != Some(served) {
            model.unread.remove(self.kind);
            service_changed(model, self.kind, before, served);
        }
    }

    /// Tells a model of all that is in its cache already.
    pub fn replay(&self, model: &mut Model) {
        for object in Vec::from_iter(self.store(model).all().cloned()) {
            (self.changed)(model, Edit { key: object.meta.key(), old: None, new: Some(object) });
        }
    }

    /// Follows a namespace that may have become managed, or ceased to be.
    pub fn realign(&self, model: &mut Model, namespace: &str)
    where
        T: Clone,
    {
        for object in Vec::from_iter(self.store(model).within(namespace).cloned()) {
            let mut meta = object.meta.clone();
            if unmanaged::align(&model.state.cache, self.kind, &mut meta) {
                self.replace(model, Object { meta, ..Object::clone(&object) });
            }
        }
    }

    fn store<'a>(&self, model: &'a mut Model) -> &'a mut Store<T> {
        (self.store)(&mut model.state.cache, self.kind)
    }

    fn take_in(&self, model: &mut Model, change: Change<T>) {
        match change {
            Change::Apply(object) => {
                let version = object.meta.resource_version;
                self.apply(model, object);
                model.work_queue.saw(self.kind, version);
            }
            Change::Delete(meta) => {
                self.delete(model, meta.key());
                model.work_queue.saw(self.kind, meta.resource_version);
            }
            Change::List(mut objects) => {
                let listed: HashSet<Key> = objects.iter().map(|object| object.meta.key()).collect();
                let known = self.store(model).all().map(|object| object.meta.key());
                for key in Vec::from_iter(known.filter(|key| !listed.contains(key))) {
                    self.delete(model, key);
                }
                objects.sort_by_key(|object| (object.meta.creation_timestamp, object.meta.resource_version));
                let version = objects.iter().map(|object| object.meta.resource_version).max();
                objects.into_iter().for_each(|object| self.apply(model, object));
                version.into_iter().for_each(|version| model.work_queue.saw(self.kind, version));
            }
        }
    }

    /// An unreadable version is passed over, so that the last readable one stays charged.
    fn apply(&self, model: &mut Model, decoded: Decoded<T>) {
        let Ok(mut object) = decoded.into_object_of(self.kind).inspect_err(|error| tracing::error!("{error}")) else {
            return;
        };
        let key = object.meta.key();
        match self.store(model).get(&key).filter(|old| old.meta.uid == object.meta.uid) {
            Some(old) if old.meta.resource_version == object.meta.resource_version => return,
            Some(old) => object.arrival = old.arrival,
            None => {
                self.delete(model, key.clone());
                model.arrivals += 1;
                object.arrival = model.arrivals;
            }
        }
        unmanaged::align(&model.state.cache, self.kind, &mut object.meta);
        self.replace(model, object);
    }

    fn replace(&self, model: &mut Model, object: Object<T>) {
        let (key, new) = (object.meta.key(), Arc::new(object));
        let old = self.store(model).insert(new.clone());
        (self.changed)(model, Edit { key, old, new: Some(new) });
    }

    fn delete(&self, model: &mut Model, key: Key) {
        if let Some(old) = self.store(model).remove(&key) {
            (self.changed)(model, Edit { key, old: Some(old), new: None });
        }
    }
}

/// A kind has come or gone, or Muster has lost or gained the right to watch it.
fn service_changed(model: &mut Model, kind: &'static Kind, was: Option<Result<(), Absence>>, is: Result<(), Absence>) {
    if [was, Some(is)].contains(&Some(Err(Absence::Forbidden))) {
        permission_changed(model, kind);
    }
    if kind.group == devices::GROUP {
        reconsider_claimants(model, "");
    }
    let (is_described, resource) = (kind.is_described, kind.plural);
    let (kind, group) = (kind.name, kind.group);
    match (was, is) {
        (_, Err(Absence::Forbidden)) => tracing::warn!(kind, group, "no permission to watch an optional kind"),
        (Some(_), Err(Absence::NotInstalled)) => tracing::info!(kind, group, "an optional kind is gone"),
        (Some(_), Ok(())) => tracing::info!(kind, group, "an optional kind has appeared"),
        (None, Err(Absence::NotInstalled)) if is_described => {
            tracing::info!(kind, group, resource, "a described kind is not installed");
        }
        (None, _) => {}
    }
    reconsider_provisioning(model);
}
