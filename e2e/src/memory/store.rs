//! What etcd holds: the objects of each kind, one revision for all, and every change.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::Value;
use tokio::sync::watch;

use crate::{View, kinds::Kind};

/// How long a change takes to reach whoever watches.
pub const LAG: Duration = Duration::from_millis(3);

#[derive(Clone, Copy)]
pub struct Resource {
    pub kind: Kind,
    pub has_status: bool,
    /// Only a custom resource has one.
    pub schema: Option<&'static Value>,
}

/// One version of one object.
pub type Object = Arc<Stored>;

pub struct Stored {
    pub kind: Kind,
    pub value: Value,
    pub text: String,
}

impl View for Object {
    fn at(&self, pointer: &str) -> &Value {
        self.value.at(pointer)
    }
}

#[derive(Clone)]
pub struct Event {
    pub before: Option<Object>,
    pub object: Object,
    pub removed: bool,
}

struct Table {
    resource: Resource,
    plural: String,
    objects: BTreeMap<(String, String), Object>,
    log: watch::Sender<Vec<Event>>,
}

pub struct Store {
    tables: Mutex<BTreeMap<Kind, Table>>,
    /// That of the latest change to each kind.
    revisions: watch::Sender<BTreeMap<Kind, u64>>,
    rng: Mutex<fastrand::Rng>,
}

impl Store {
    pub fn new(resources: impl IntoIterator<Item = Resource>) -> Arc<Self> {
        let rng = fastrand::Rng::with_seed(1).into();
        let store = Self { tables: Mutex::default(), revisions: watch::Sender::default(), rng };
        resources.into_iter().for_each(|resource| store.serve(resource));
        store.into()
    }

    pub fn serve(&self, resource: Resource) {
        let plural = resource.kind.resource().plural;
        let table = Table { resource, plural, objects: BTreeMap::new(), log: watch::Sender::default() };
        self.tables.lock().unwrap().entry(resource.kind).or_insert(table);
    }

    /// The resources of a group and version, by their plurals.
    pub fn resources(&self, api_version: &str) -> BTreeMap<String, Resource> {
        let tables = self.tables.lock().unwrap();
        let served = tables.values().filter(|table| table.resource.kind.api_version == api_version);
        served.map(|table| (table.plural.clone(), table.resource)).collect()
    }

    pub fn resource(&self, kind: Kind) -> Resource {
        self.tables.lock().unwrap()[&kind].resource
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.tables.lock().unwrap().keys().copied().collect()
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Object> {
        self.tables.lock().unwrap()[&kind].objects.get(&(namespace.into(), name.into())).cloned()
    }

    /// The objects in a namespace, or in all if it is empty.
    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Object> {
        let tables = self.tables.lock().unwrap();
        let chosen = tables[&kind].objects.iter().filter(|((own, _), _)| namespace.is_empty() || own == namespace);
        chosen.map(|(_, object)| object.clone()).collect()
    }

    pub fn revision(&self) -> u64 {
        self.revisions.borrow().values().copied().max().unwrap_or(1)
    }

    pub fn put(&self, kind: Kind, value: Value) -> Object {
        self.write(kind, value, false)
    }

    /// Returns the object as it last was, at the revision of its removal.
    pub fn remove(&self, object: &Object) -> Object {
        self.write(object.kind, object.value.clone(), true)
    }

    fn write(&self, kind: Kind, mut value: Value, removed: bool) -> Object {
        let revision = self.revision() + 1;
        value["metadata"]["resourceVersion"] = revision.to_string().into();
        let key = (value.namespace().into(), value.name().into());
        let object = Arc::new(Stored { kind, text: value.to_string(), value });
        let mut tables = self.tables.lock().unwrap();
        let table = tables.get_mut(&kind).expect("the kind is served");
        let before = if removed { table.objects.remove(&key) } else { table.objects.insert(key, object.clone()) };
        table.log.send_modify(|log| log.push(Event { before, object: object.clone(), removed }));
        self.revisions.send_modify(|revisions| _ = revisions.insert(kind, revision));
        object
    }

    /// Every change that a kind has had, and will have.
    pub fn log(&self, kind: Kind) -> watch::Receiver<Vec<Event>> {
        self.tables.lock().unwrap()[&kind].log.subscribe()
    }

    /// Waits until a controller would hear of a change after `seen` to one of these kinds, or to any if none is named.
    pub async fn changed(&self, kinds: &[Kind], seen: &mut u64) {
        let is_news = |(kind, revision): (&Kind, &u64)| *revision > *seen && (kinds.is_empty() || kinds.contains(kind));
        drop(self.revisions.subscribe().wait_for(|revisions| revisions.iter().any(is_news)).await);
        tokio::time::sleep(LAG).await;
        *seen = self.revision();
    }

    /// So many hexadecimal digits, the same in every run.
    pub fn unique(&self, digits: usize) -> String {
        let mut rng = self.rng.lock().unwrap();
        (0..digits).map(|_| rng.digit(16)).collect()
    }
}
