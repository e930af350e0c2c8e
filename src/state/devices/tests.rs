use serde_json::{Value, json};

use super::*;
use crate::api::devices::{Allocated, ResourceSlice};
use crate::api::{Meta, Object, Stamp};
use crate::engine::units::{Amount, Resources, Time};

const CLASS: &str = "deviceclass.resource.kubernetes.io/gpu";

fn with_class() -> Devices {
    let mut devices = Devices::default();
    add_class(&mut devices, "gpu", 0, json!({}));
    devices
}

fn add_class(devices: &mut Devices, name: &str, made: i64, spec: Value) {
    let meta = Meta { name: name.into(), creation_timestamp: Stamp::from(Time(made << 32)), ..Meta::default() };
    let class = Object { meta, body: serde_json::from_value(json!({"spec": spec})).unwrap(), arrival: 0 };
    devices.inventory.set_class(&name.into(), Some(&class));
}

fn slice(more: Value) -> ResourceSlice {
    let mut spec = json!({"driver": "d", "nodeName": "n", "pool": {"name": "p", "resourceSliceCount": 1}});
    json_patch::merge(&mut spec, &more);
    serde_json::from_value(json!({"spec": spec})).unwrap()
}

fn of_size(size: u32) -> Arc<ClaimSpec> {
    let selectors = json!([{"cel": {"expression": format!("device.attributes['d'].size == {size}")}}]);
    let requests = json!([{"name": "r", "exactly": {"deviceClassName": "gpu", "selectors": selectors}}]);
    serde_json::from_value(json!({"devices": {"requests": requests}})).unwrap()
}

fn sized(name: &str, size: u32) -> Value {
    json!({"name": name, "attributes": {"size": {"int": size}}})
}

fn left(devices: &Devices, taken: &[String]) -> Resources {
    let none = Resources::default();
    let Some(mut stock) = Stock::of(&devices.inventory, &"n".into(), &none) else { return Resources::default() };
    for name in taken {
        let allocated = json!({"request": "r", "driver": "d", "pool": "p", "device": name});
        stock.take(&serde_json::from_value::<Allocated>(allocated).unwrap());
    }
    stock.left()
}

#[test]
fn the_room_for_each_size_of_partition_is_exact_whatever_is_taken() {
    // A board of 8 cells is cut in halves, down to single cells.
    let parts =
        Vec::from_iter([1, 2, 4, 8].into_iter().flat_map(|size| (0..8 / size).map(move |at| (size, at * size))));
    let cells = |(size, first): (u32, u32)| first..first + size;
    let counters = |part| Value::from_iter(cells(part).map(|cell| (format!("cell-{cell}"), json!({"value": 1}))));
    let listed = Value::from_iter(parts.iter().map(|part| {
        let mut device = sized(&format!("{part:?}"), part.0);
        device["consumesCounters"] = json!([{"counterSet": "board", "counters": counters(*part)}]);
        device
    }));
    let board = slice(json!({"devices": listed, "sharedCounters": [{"name": "board", "counters": counters((8, 0))}]}));
    let mut devices = with_class();
    devices.inventory.replace_slice(&"s".into(), None, Some(&board));
    [1, 2, 4, 8].into_iter().for_each(|size| devices.replace_spec(&"ns".into(), None, Some(&of_size(size))));
    devices.refresh();
    for seed in 0..200 {
        let (mut rng, mut used, mut taken) = (fastrand::Rng::with_seed(seed), BTreeSet::new(), Vec::new());
        for part in Vec::from_iter((0..rng.usize(..6)).map(|_| parts[rng.usize(..parts.len())])) {
            if cells(part).all(|cell| !used.contains(&cell)) {
                used.extend(cells(part));
                taken.push(format!("{part:?}"));
            }
        }
        let left = left(&devices, &taken);
        for size in [1, 2, 4, 8] {
            let free = parts.iter().filter(|part| part.0 == size && cells(**part).all(|cell| !used.contains(&cell)));
            let resource = selection::resource_of(&of_size(size).requests[0].want);
            assert_eq!(left.get(&resource), Amount::units(free.count() as i64), "{size} beside {taken:?}");
        }
    }
}

#[test]
fn only_a_whole_generation_of_a_pool_counts_and_devices_of_no_one_node_are_not_asked_of_any() {
    let mut devices = with_class();
    let mut put = |name: &str, generation: u32, of: u32, node: Option<&str>| {
        let pool = json!({"generation": generation, "resourceSliceCount": of});
        let new = slice(json!({"pool": pool, "nodeName": node, "devices": [sized(name, 1)]}));
        devices.inventory.replace_slice(&name.into(), None, Some(&new));
        devices.refresh();
        let summary = &devices.inventory.selection(&Want::any_of("gpu")).unwrap().summary;
        (left(&devices, &[]).get(&CLASS.into()).millis() / 1000, summary.is_shared)
    };
    assert_eq!(put("a", 1, 1, Some("n")), (1, false));
    assert_eq!(put("b", 2, 2, Some("n")), (0, false));
    assert_eq!(put("c", 2, 2, Some("n")), (2, false));
    assert_eq!(put("c", 2, 2, None), (0, true));
}

#[test]
fn a_tainted_device_counts_only_for_those_that_tolerate_it() {
    let tainted = |effect: &str| json!({"name": effect, "taints": [{"key": "broken", "effect": effect}]});
    let exactly = json!({"deviceClassName": "gpu", "tolerations": [{"key": "broken", "operator": "Exists"}]});
    let tolerant: Arc<ClaimSpec> =
        serde_json::from_value(json!({"devices": {"requests": [{"exactly": exactly}]}})).unwrap();
    let mut devices = with_class();
    devices.inventory.replace_slice(
        &"s".into(),
        None,
        Some(&slice(json!({"devices": [tainted("NoSchedule"), tainted("None")]}))),
    );
    devices.replace_spec(&"ns".into(), None, Some(&tolerant));
    devices.refresh();
    let resources = [CLASS.into(), selection::resource_of(&tolerant.requests[0].want)];
    assert_eq!(resources.map(|it| left(&devices, &[]).get(&it)), [1, 2].map(Amount::units));
}

#[test]
fn of_rival_classes_the_newest_and_then_the_first_by_name_is_behind_an_extended_resource() {
    let mut devices = Devices::default();
    for (name, made) in [("a", 1), ("c", 2), ("b", 2)] {
        add_class(&mut devices, name, made, json!({"extendedResourceName": "a.io/gpu"}));
    }
    devices.refresh();
    assert_eq!(devices.inventory.class_behind(&"a.io/gpu".into()), Some(&"b".into()));
}

#[test]
fn too_many_selections_stop_only_their_own_namespace_and_leave_nothing_behind() {
    let mut devices = with_class();
    let listed = Value::from_iter((0..=100).map(|size| sized(&size.to_string(), size)));
    devices.inventory.replace_slice(&"s".into(), None, Some(&slice(json!({"devices": listed}))));
    let owner = |size| Arc::from(if size < 100 { "greedy" } else { "modest" });
    (0..=100).for_each(|size| devices.replace_spec(&owner(size), None, Some(&of_size(size))));
    devices.refresh();
    let is_known = |size: &u32| prices::unknown(&devices.inventory, &of_size(*size).requests[0].want, 1).is_none();
    assert_eq!(((0..100).filter(is_known).count(), is_known(&100)), (inventory::MOST_SELECTIONS, true));

    (0..=100).for_each(|size| devices.replace_spec(&owner(size), Some(&of_size(size)), None));
    assert_eq!(devices.refresh().nodes, ["n".into()].into());
    assert_eq!((left(&devices, &[]).to_string(), devices.wanted.len()), (format!("101 {CLASS}"), 0));
}
