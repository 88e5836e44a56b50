//! Feeds serde from a [`Node`].
//!
//! The type being read says which settings exist, so each has an environment name without a list
//! of them anywhere, and a variable's text is parsed as the type that the setting has.

use std::collections::VecDeque;

use serde::{
    de::{
        DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::SeqDeserializer,
    },
    forward_to_deserialize_any,
};
use toml::de::DeValue;

use super::{Node, Result, SettingError};

/// Parses a flag's or a variable's text. Text that does not parse is handed over as text, for the
/// visitor to say what it expected.
macro_rules! parsed {
    ($($method:ident => $visit:ident),+ $(,)?) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match self.overridden().and_then(|(_, text)| text.trim().to_ascii_lowercase().parse().ok()) {
                Some(value) => visitor.$visit(value),
                None => self.deserialize_any(visitor),
            }
        }
    )+};
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = SettingError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if let Some((_, text)) = self.overridden() {
            return visitor.visit_str(text);
        }
        match self.in_file.map(toml::Spanned::get_ref) {
            Some(DeValue::String(text)) => visitor.visit_str(text),
            Some(DeValue::Boolean(flag)) => visitor.visit_bool(*flag),
            Some(DeValue::Datetime(time)) => visitor.visit_string(time.to_string()),
            Some(DeValue::Integer(int)) => visitor.visit_i64(
                i64::from_str_radix(int.as_str(), int.radix()).map_err(SettingError::custom)?,
            ),
            Some(DeValue::Float(float)) => {
                visitor.visit_f64(float.as_str().parse().map_err(SettingError::custom)?)
            }
            Some(DeValue::Array(_)) => visitor.visit_seq(Items(self.items().into_iter())),
            Some(DeValue::Table(_)) | None => {
                let others = self.others.unwrap_or_default();
                let keys = self.keys().filter(|key| !others.contains(key));
                visitor.visit_map(Entries(&self, keys.collect()))
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        #[cfg(test)]
        self.sources.asked_for.borrow_mut().push((self.path.clone(), fields));
        if self.in_file.is_some_and(|value| !value.get_ref().is_table()) {
            return Err(SettingError::new("expected a table"));
        }
        if let Some(known) = self.others.map(|others| [fields, others].concat())
            && let Some(unknown) = self.keys().find(|key| !known.contains(key))
        {
            let error = SettingError::unknown("setting", unknown, &known);
            return Err(self.at(unknown).locate_key(error));
        }
        let set = fields.iter().copied().filter(|field| self.at(field).is_set());
        let read = visitor.visit_map(Entries(&self, set.collect()));
        read.map_err(|error| misspelling(&self, fields, &error).unwrap_or(error))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Some((name, text)) = self.overridden() else { return self.deserialize_any(visitor) };
        // A flag's list is written as a shell's words, and a variable's with commas.
        if name.starts_with("--") {
            let words =
                shlex::split(text).ok_or_else(|| SettingError::new("a quote is not closed"))?;
            return visitor.visit_seq(SeqDeserializer::new(words.into_iter()));
        }
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        visitor.visit_seq(SeqDeserializer::new(items))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self.read::<String>()?.into_deserializer())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    parsed! {
        deserialize_bool => visit_bool,
        deserialize_u8 => visit_u64,
        deserialize_u16 => visit_u64,
        deserialize_u32 => visit_u64,
        deserialize_u64 => visit_u64,
        deserialize_i64 => visit_i64,
        deserialize_f64 => visit_f64,
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i128 u128 f32 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        map identifier ignored_any
    }
}

/// A table that is read in part may have any key, so a typo shows only as a missing one.
fn misspelling(table: &Node, keys: &[&'static str], error: &SettingError) -> Option<SettingError> {
    let missing = keys.iter().find(|key| *error == SettingError::missing_field(key))?;
    let is_near = |key: &&str| strsim::damerau_levenshtein(&key.to_lowercase(), missing) <= 1;
    let typo = table.keys().filter(|key| !keys.contains(key)).find(is_near)?;
    let error = SettingError::new(format!("unknown setting; the nearest is `{missing}`"));
    Some(table.at(typo).locate_key(error))
}

struct Items<'a>(std::vec::IntoIter<Node<'a>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = SettingError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|item| item.read_with(seed)).transpose()
    }
}

/// A table, and the keys that are still to be read.
struct Entries<'n, 'a>(&'n Node<'a>, VecDeque<&'a str>);

impl<'de> MapAccess<'de> for Entries<'_, '_> {
    type Error = SettingError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.1.front().map(|key| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.0.at(self.1.pop_front().unwrap_or_default()).read_with(seed)
    }
}
