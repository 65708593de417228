//! Reading only what the rules look at. A whole object as a `Value` can take a hundred times the size of its text.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{CONTENT, GROUP_CONTENT, GROUP_SNAPSHOT, Rules, SNAPSHOT};

/// What is read besides the fields that [`Rules`] name.
const COMMON: [&str; 6] = [
    "apiVersion",
    "kind",
    "driver",
    "metadata.name",
    "metadata.annotations.snapshot.storage.kubernetes.io/is-default-class",
    "metadata.annotations.groupsnapshot.storage.kubernetes.io/is-default-class",
];

/// The object with only those fields. The rules only compare a list or a map in one, so its digest stands for it.
pub(super) fn read<'de, D: Deserializer<'de>>(object: D) -> Result<Value, D::Error> {
    let fields = |rules: &Rules| [rules.fixed, &rules.sources, rules.class.as_slice(), rules.required].concat();
    let mut paths = Vec::from(COMMON);
    paths.extend([SNAPSHOT, CONTENT, GROUP_SNAPSHOT, GROUP_CONTENT].iter().flat_map(fields));
    Excerpt(&paths).deserialize(object)
}

/// The paths to keep, from this value down.
struct Excerpt<'a>(&'a [&'static str]);

/// Feeds a value to a digest. The order of keys counts, and the API server sorts them.
struct Feed<'a>(&'a mut Sha256);

/// A visitor's methods for the values that have no parts, and its use as a seed.
macro_rules! visitor {
    ($name:ident, $output:ty, $($method:ident($type:ty)),*) => {
        impl<'de> DeserializeSeed<'de> for $name<'_> {
            type Value = $output;

            fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<$output, D::Error> {
                value.deserialize_any(self)
            }
        }

        impl<'de> Visitor<'de> for $name<'_> {
            type Value = $output;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("JSON")
            }

            $(fn $method<E>(self, value: $type) -> Result<$output, E> {
                Ok(self.scalar(value.into()))
            })*

            fn visit_unit<E>(self) -> Result<$output, E> {
                Ok(self.scalar(Value::Null))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<$output, A::Error> {
                self.list(list)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<$output, A::Error> {
                self.map(map)
            }
        }
    };
}

visitor!(Excerpt, Value, visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
visitor!(Feed, (), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

#[expect(clippy::unused_self, reason = "the macro calls both visitors alike")]
impl Excerpt<'_> {
    fn scalar(self, value: Value) -> Value {
        value
    }

    fn list<'de, A: SeqAccess<'de>>(self, list: A) -> Result<Value, A::Error> {
        digest(|feed| feed.list(list))
    }

    fn map<'de, A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        if self.0.is_empty() {
            return digest(|feed| feed.map(map));
        }
        let mut kept = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            let below: Vec<&str> =
                self.0.iter().filter_map(|path| path.strip_prefix(key.as_str())?.strip_prefix('.')).collect();
            if below.is_empty() && !self.0.contains(&key.as_str()) {
                map.next_value::<IgnoredAny>()?;
            } else {
                kept.insert(key, map.next_value_seed(Excerpt(&below))?);
            }
        }
        Ok(kept.into())
    }
}

impl Feed<'_> {
    #[expect(clippy::needless_pass_by_value, reason = "the macro calls both visitors alike")]
    fn scalar(self, value: Value) {
        self.0.update(format!("{value},"));
    }

    fn list<'de, A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.0.update("[");
        while list.next_element_seed(Feed(self.0))?.is_some() {}
        self.0.update("]");
        Ok(())
    }

    fn map<'de, A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.0.update("{");
        while map.next_key_seed(Feed(self.0))?.is_some() {
            map.next_value_seed(Feed(self.0))?;
        }
        self.0.update("}");
        Ok(())
    }
}

/// A list of bytes, so that it equals no scalar.
fn digest<E>(write: impl FnOnce(Feed<'_>) -> Result<(), E>) -> Result<Value, E> {
    let mut hash = Sha256::new();
    write(Feed(&mut hash))?;
    Ok(json!(hash.finalize().to_vec()))
}
