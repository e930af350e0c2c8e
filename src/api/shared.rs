//! Lets objects share the parts that they have in common, which in a large backlog is nearly everything.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Weak};

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// What a value was made from is not kept, only 128 bits of a hash of it. Its keys are secret, so no tenant can
/// craft a collision.
#[derive(Default)]
struct Pool {
    hashers: [RandomState; 2],
    values: HashMap<[u64; 2], Weak<dyn Any + Send + Sync>>,
    sweep_at: usize,
}

thread_local! {
    static POOL: RefCell<Pool> = RefCell::default();
}

/// The value that was made from an equal `source`, if that is still in use, or else a new one.
pub fn share<T: Any + Send + Sync, E>(source: impl Hash, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
    let (digest, known) = POOL.with_borrow(|pool| {
        let digest = pool.hashers.each_ref().map(|hasher| hasher.hash_one((TypeId::of::<T>(), &source)));
        (digest, pool.values.get(&digest).and_then(|value| value.upgrade()?.downcast().ok()))
    });
    if let Some(known) = known {
        return Ok(known);
    }
    let value = Arc::new(make()?);
    POOL.with_borrow_mut(|pool| {
        if pool.values.len() >= pool.sweep_at {
            pool.values.retain(|_, value| value.strong_count() > 0);
            pool.sweep_at = 64 + pool.values.len() * 2;
        }
        pool.values.insert(digest, Arc::<T>::downgrade(&value));
    });
    Ok(value)
}

/// The one copy of a value.
pub fn one<T: Any + Send + Sync + Hash + Clone>(value: &T) -> Arc<T> {
    let Ok(shared) = share(value, || Ok::<_, std::convert::Infallible>(value.clone()));
    shared
}

/// Decodes a field only if no other object has the same text there.
pub fn field<'de, D: Deserializer<'de>, T: DeserializeOwned + Any + Send + Sync>(from: D) -> Result<Arc<T>, D::Error> {
    let raw = Box::<RawValue>::deserialize(from)?;
    share(raw.get(), || serde_json::from_str(raw.get()).map_err(D::Error::custom))
}

pub fn optional_field<'de, D: Deserializer<'de>, T: DeserializeOwned + Any + Send + Sync>(
    from: D,
) -> Result<Option<Arc<T>>, D::Error> {
    Option::<Box<RawValue>>::deserialize(from)?.map(|raw| field(&*raw).map_err(D::Error::custom)).transpose()
}

/// Decodes a list without room to grow.
pub fn exact<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    Box::<[T]>::deserialize(from).map(Vec::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_of_one_type_are_one_and_unused_ones_are_forgotten() {
        let kept = one(&1_u32);
        assert!(Arc::ptr_eq(&kept, &one(&1_u32)));
        assert_eq!((*one(&2_u32), *one(&1_i32)), (2, 1));
        (0..10_000_u64).for_each(|value| drop(one(&value)));
        assert!(POOL.with_borrow(|pool| pool.values.len()) < 100);
        assert!(Arc::ptr_eq(&kept, &one(&1_u32)));
    }
}
