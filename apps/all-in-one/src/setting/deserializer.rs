//! Feeds serde from a [`Node`].
//!
//! The type being read says which settings exist, so each has an environment name without a list
//! of them anywhere, and a variable's text is parsed as the type that the setting has.

use serde::{
    de::{
        DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::SeqDeserializer,
    },
    forward_to_deserialize_any,
};
use toml::de::DeValue;

use super::{Node, mistake::Mistake};

/// Parses a flag's or a variable's text. Text that does not parse is handed over as text, for the
/// visitor to say what it expected.
macro_rules! parsed {
    ($($method:ident => $visit:ident),+ $(,)?) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
            match self.overridden().and_then(|(_, text)| text.trim().to_ascii_lowercase().parse().ok()) {
                Some(value) => visitor.$visit(value),
                None => self.deserialize_any(visitor),
            }
        }
    )+};
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if let Some((_, text)) = self.overridden() {
            return visitor.visit_str(text);
        }
        match self.in_file.map(toml::Spanned::get_ref) {
            Some(DeValue::String(text)) => visitor.visit_str(text),
            Some(DeValue::Boolean(flag)) => visitor.visit_bool(*flag),
            Some(DeValue::Datetime(time)) => visitor.visit_string(time.to_string()),
            Some(DeValue::Integer(int)) => visitor.visit_i64(
                i64::from_str_radix(int.as_str(), int.radix()).map_err(Mistake::custom)?,
            ),
            Some(DeValue::Float(float)) => {
                visitor.visit_f64(float.as_str().parse().map_err(Mistake::custom)?)
            }
            Some(DeValue::Array(_)) => visitor.visit_seq(Items(self.items().into_iter())),
            Some(DeValue::Table(_)) | None => {
                let keys = self
                    .keys()
                    .filter(|key| self.others.is_none_or(|others| !others.contains(key)));
                visitor.visit_map(Entries::new(&self, keys.collect()))
            }
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        #[cfg(test)]
        super::reference::note(&self.path, fields);
        if self.in_file.is_some_and(|value| !value.get_ref().is_table()) {
            return Err(Mistake::new("expected a table"));
        }
        if let Some(known) = self.others.map(|others| [fields, others].concat())
            && let Some(unknown) = self.keys().find(|key| !known.contains(key))
        {
            // Its value is left out: under a misspelt name, nothing says that it is a secret.
            let Node { path, in_file, sources, .. } = self.at(unknown);
            let place = sources.place(in_file.map_or(0, |value| value.span().start));
            return Err(
                Mistake::unknown("setting", unknown, &known).at(|| format!("{place}: {path}"))
            );
        }
        let is_set = |field: &&str| {
            let node = self.at(field);
            node.in_file.is_some() || node.overridden().is_some()
        };
        visitor.visit_map(Entries::new(&self, fields.iter().copied().filter(is_set).collect()))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let Some((name, text)) = self.overridden() else { return self.deserialize_any(visitor) };
        // A flag's list is written as a shell's words, and a variable's with commas.
        if name.starts_with("--") {
            let words = shlex::split(text).ok_or_else(|| Mistake::new("a quote is not closed"))?;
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
    ) -> Result<V::Value, Mistake> {
        visitor.visit_enum(self.read::<String>()?.into_deserializer())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mistake> {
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

struct Items<'a>(std::vec::IntoIter<Node<'a>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Mistake;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mistake> {
        self.0.next().map(|item| read(seed, &item)).transpose()
    }
}

struct Entries<'n, 'a> {
    table: &'n Node<'a>,
    keys: std::vec::IntoIter<&'a str>,
    current: &'a str,
}

impl<'n, 'a> Entries<'n, 'a> {
    fn new(table: &'n Node<'a>, keys: Vec<&'a str>) -> Self {
        Self { table, keys: keys.into_iter(), current: "" }
    }
}

impl<'de> MapAccess<'de> for Entries<'_, '_> {
    type Error = Mistake;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Mistake> {
        let Some(key) = self.keys.next() else { return Ok(None) };
        self.current = key;
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mistake> {
        read(seed, &self.table.at(self.current))
    }
}

fn read<'de, S: DeserializeSeed<'de>>(seed: S, node: &Node) -> Result<S::Value, Mistake> {
    seed.deserialize(node.clone()).map_err(|mistake| node.locate(mistake))
}
