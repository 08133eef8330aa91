//! Deserializes a JSON value whose keys may be in any letter case, and may be left empty.

use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Map, Value};

pub struct AnyCase(pub Value);

impl IntoDeserializer<'_, Error> for AnyCase {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Visits a map with each key spelled as in `fields`, or else in lower case.
fn visit_map<'de, V: Visitor<'de>>(map: Map<String, Value>, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
    let mut entries = BTreeMap::new();
    for (key, value) in map.into_iter().filter(|(_, value)| !value.is_null()) {
        let field = fields.iter().find(|field| field.eq_ignore_ascii_case(&key));
        if entries.insert(field.map_or_else(|| key.to_lowercase(), ToString::to_string), AnyCase(value)).is_some() {
            return Err(Error::custom(format!("{key} is given twice")));
        }
    }
    visitor.visit_map(MapDeserializer::new(entries.into_iter()))
}

impl<'de> Deserializer<'de> for AnyCase {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Object(map) => visit_map(map, fields, visitor),
            Value::Array(items) if fields.is_empty() => {
                visitor.visit_seq(SeqDeserializer::new(items.into_iter().map(AnyCase)))
            }
            Value::Array(_) => Err(Error::custom("expected keys and values, not a list")),
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map enum identifier ignored_any
    }
}
